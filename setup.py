"""What pyproject.toml cannot say: the zoo ships inside the package, and a .pth file beside it."""

from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithPth(build_py):
    def run(self):
        super().run()
        root = self.get_finalized_command('install').install_lib if self.editable_mode else self.build_lib
        Path(root, 'mmdet_augfpn.pth').write_text('import mmdet_augfpn_boot\n')


setup(
    packages=[*find_packages(include=['mmdet_augfpn*']), 'mmdet_augfpn.zoo'],
    package_dir={'mmdet_augfpn.zoo': 'configs'},
    package_data={'mmdet_augfpn.zoo': ['*.md', '*.yml', 'earlier/*.py'], 'mmdet_augfpn.report': ['*.html', '*.css']},
    py_modules=['mmdet_augfpn_boot'],
    cmdclass={'build_py': BuildWithPth},
)
