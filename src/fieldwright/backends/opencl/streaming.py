"""Accesses that are the first to leave the caches. OpenCL has no word for them, so they are PTX."""

_KINDS = {"f64": ("f64", "d"), "f32": ("f32", "f"), "i32": ("s32", "r")}


def streaming_functions(dtype: str, pack: int) -> str:
    """fw_load_once_T and fw_store_once_T, for a pack T."""
    (kind, register), ctype = _KINDS[dtype], f"{dtype}x{pack}" if pack > 1 else dtype
    names = "xyzw"[:pack]
    outputs, inputs = (", ".join(f'"{mode}{register}"({n})' for n in names) for mode in ("=", ""))
    operands, suffix = ", ".join(f"%{k}" for k in range(pack)), f".{kind}"
    if pack > 1:
        operands, suffix = f"{{{operands}}}", f".v{pack}{suffix}"
    unpacked = ", ".join(f"{n} = v{f'.{n}' * (pack > 1)}" for n in names)
    return f"""\
static inline {ctype} fw_load_once_{ctype}(const __global {ctype} *from) {{
  {dtype} {", ".join(names)};
  __asm__("ld.global.cs{suffix} {operands}, [%{pack}];" : {outputs} : "l"(from));
  return ({ctype})({", ".join(names)});
}}
static inline void fw_store_once_{ctype}(__global {ctype} *to, {ctype} v) {{
  const {dtype} {unpacked};
  __asm__ volatile("st.global.cs{suffix} [%{pack}], {operands};" :: {inputs}, "l"(to) : "memory");
}}
"""
