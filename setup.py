"""Compiles the core with Cython, if there is a C compiler. setup.cfg has the rest of the package's description."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

compiled = runpy.run_path("webtext/curate/compiled.py")
BINARIES = f"{compiled['PACKAGE']}.{compiled['BINARIES'].name}"
# Only the .pxd files give C types, so that an annotation means the same compiled or not.
DIRECTIVES = "language_level=3,annotation_typing=False,auto_pickle=False"
# Every processor must compute the same bits, so no operation on floats is fused or reordered.
FLAGS = ["-g0", "-fno-fast-math", "-ffp-contract=off"]
if "-O" not in os.environ.get("CFLAGS", ""):
    FLAGS += ["-O2", "-ftree-vectorize"]
# A function with this attribute is compiled twice, and the processor's own version is chosen when it is loaded.
VECTORIZED = '__attribute__((target_clones("avx2", "default")))'


class Module(Extension):
    def __init__(self, module: str) -> None:
        name, source = f"{BINARIES}.{compiled['binary_name'](module)}", f"{module.replace('.', '/')}.py"
        super().__init__(name, [source], extra_compile_args=FLAGS, optional=True)
        self.module = module


class BuildCore(build_ext):
    def run(self) -> None:
        self.parallel = self.parallel or True
        folder = Path(*BINARIES.split("."))
        self._delete_stale(Path(self.build_lib, folder))
        if self.inplace:
            folder.mkdir(exist_ok=True)
            self._delete_stale(folder)
        super().run()

    def _delete_stale(self, folder: Path) -> None:
        current = {extension.name.rpartition(".")[2] for extension in self.extensions}
        for file in folder.glob("*"):
            if file.name.partition(".")[0] not in current:
                file.unlink()

    def build_extensions(self) -> None:
        if not self._compiles("#include <Python.h>"):
            self.warn("There is no C compiler, or no Python.h. webtext works without them, but more slowly.")
            return
        has_clones = self._compiles(f"{VECTORIZED} void f(void) {{}}")
        self.compiler.define_macro("VECTORIZED", VECTORIZED if has_clones else "")
        super().build_extensions()

    def _compiles(self, code: str) -> bool:
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text(f"{code}\n")
        try:
            self.compiler.compile([str(probe)], self.build_temp)
        except CompileError:
            return False
        return True

    def build_extension(self, extension: Module) -> None:
        if Path(self.get_ext_fullpath(extension.name)).exists() and not self.force:
            return
        c_file = Path(self.build_temp, f"{extension.module}.c")
        options = ["--directive", DIRECTIVES, "--module-name", extension.module, "--output-file", c_file]
        subprocess.run([sys.executable, "-m", "cython", *options, *extension.sources], check=True)
        extension.sources = [str(c_file)]
        super().build_extension(extension)


setup(ext_modules=[*map(Module, compiled["core_modules"]())], cmdclass={"build_ext": BuildCore})
