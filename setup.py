"""Declares the C kernel. If it can't be built, the install goes on, and NumPy does its work."""

import os
import shutil
import sysconfig

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# One build serves every Python from 3.11, except the free-threaded ones, which lack this API.
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildKernel(build_ext):
    """Microsoft's compiler has no vector types, so clang-cl takes its place and its options."""

    def build_extension(self, extension):
        if self.compiler.compiler_type == "msvc" and (clang := shutil.which("clang-cl")):
            if not self.compiler.initialized:
                self.compiler.initialize()  # finds Microsoft's headers and linker, and sets `cc`
            self.compiler.cc = clang
        super().build_extension(extension)


# It lies beside the package, so that Python finds it also when started in a clone.
kernel = Extension(
    "_multinomial_kernel",
    ["kernel/module.c"],
    depends=["kernel/pass.h"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if LIMITED_API else [],
    extra_compile_args=["-O2"],
    optional="CIBUILDWHEEL" not in os.environ,  # a wheel for others must have it
    py_limited_api=LIMITED_API,
)
setup(
    ext_modules=[kernel],
    cmdclass={"build_ext": BuildKernel},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
)
