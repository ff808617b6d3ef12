"""Declares the C kernel. If it can't be built, the install goes on, and NumPy does its work."""

from setuptools import Extension, setup

# It lies beside the package, so that Python finds it also when started in a clone.
kernel = Extension(
    "_multinomial_kernel",
    ["kernel/module.c"],
    depends=["kernel/pass.h"],
    extra_compile_args=["-O2"],
    optional=True,
    py_limited_api=True,
)
setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
