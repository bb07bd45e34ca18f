"""root: the folder that a block's data files are relative to."""

from corepy import Directive, Plugin

from ..shared.repeats import last_use


class Root(Plugin):
    name = "root"
    in_diagnosis = "run"
    repeatable = True

    def __init__(self, directive: Directive) -> None:
        directive = last_use(self)
        self.block.root = root = self.block.host.folder / directive.expect(1, usage="PATH")[0]
        try:
            root.stat()
        except FileNotFoundError:
            self.block.warn(directive, f"{root} does not exist; create it, or fix the path")
        except OSError as error:
            cause = f"cannot use {root}: {error.strerror}"
            raise directive.error(cause, "check its path and permissions") from None
        else:
            if not root.is_dir():
                raise directive.error(f"{root} is not a folder", "name the folder that holds it")
