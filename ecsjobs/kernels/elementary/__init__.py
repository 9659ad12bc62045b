"""`sin`, `exp`, `**` and their kin for compiled bodies, with the same bits on every machine.

They use only what IEEE 754 fixes: add, subtract, multiply, divide, square root, conversions and bits. There
is no fused multiply-add, which older processors lack. Each is a Python function of `Lanes`, and running it
emits LLVM for one number or for a vector of them. `library` lists them, and `kernels.portable` puts them in
the place of the system's.
"""
