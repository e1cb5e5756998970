"""The examples that come with the package."""

from pathlib import Path

from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write

_PACKAGE = Path(__file__).parent
#: A wheel has them inside the package, and a clone beside `src`.
_FOLDER = _PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1]


def example_paths() -> dict[str, Path]:
    """The file of each example, by its name."""
    files = sorted((_FOLDER / "examples").iterdir())
    return {path.name: path for path in files if path.suffix in (".toml", ".py")}


def list_examples() -> dict[str, str]:
    """List the examples that come with the package.

    Returns:
        The sentence that each file opens with, by the name of the file.
    """

    def opening(path: Path) -> str:
        words = path.read_text(encoding="utf-8").replace("#", "").replace('"""', "").split()
        return " ".join(words).partition(". ")[0]

    return {name: opening(path) for name, path in example_paths().items()}


def copy_examples(*names: str, out: str | Path = ".") -> list[Path]:
    """Copy examples, without replacing any file.

    Args:
        *names: Their names, with or without the endings. Without names, all are copied.
        out: The folder for the copies.

    Returns:
        The paths of the copies.
    """
    paths = example_paths()
    known = paths | {path.stem: path for path in paths.values()}
    if unknown := [name for name in names if name not in known]:
        raise FieldwrightError(f"no example {unknown[0]!r}; choose from {', '.join(paths)}")
    copies = {Path(out, known[name].name): known[name].read_bytes() for name in names or paths}
    for path, content in copies.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise FieldwrightError(f"{path} exists and differs; give another folder with --out")
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FieldwrightError(f"cannot make the folder {out}: {error.strerror}") from None
    for path, content in copies.items():
        if not path.exists():
            with atomic_write(path, overwrite=False) as file:
                file.write(content)
    return list(copies)
