cimport cython

@cython.locals(found=tuple, name=str, key=str, value=str, style=str)
cpdef tuple describe(str tag, dict attributes)
