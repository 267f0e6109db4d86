"""A user's project, in which the command is run in this process."""

import sys

from paperclaims.command import main
from paperclaims.reports.results import load_run


class Folder:
    def __init__(self, path, capture, monkeypatch, paths):
        self.path, self.capture, self.paths, self.output = path, capture, paths, ""
        monkeypatch.chdir(path)
        monkeypatch.setenv("PAPERCLAIMS_STORE", str(path / "store"))
        monkeypatch.delenv("PAPERCLAIMS_RELEASED", raising=False)
        # The command sets these, and pytest adds to the path.
        monkeypatch.setenv("PAPERCLAIMS_LAUNCHER", "paperclaims")
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.setattr(sys, "path", list(sys.path))

    def write(self, *claims, file="test_mine.py"):
        (self.path / file).parent.mkdir(exist_ok=True)
        header = "import sys\nimport pytest\nfrom paperclaims import *\n"
        (self.path / file).write_text(header + "".join(claims))

    def replace(self, file, old, new):
        text = (self.path / file).read_text()
        assert old in text
        (self.path / file).write_text(text.replace(old, new))

    def command(self, *args):
        code = main(list(map(str, args)))
        self.output = "".join(self.capture.readouterr())
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(self.path)):
                del sys.modules[name]
        return code

    def run(self, *args, paths=None):
        return self.command(*(paths or self.paths), "--suite", "my.toml", *args)

    @property
    def report(self):
        return load_run(self.path / "report")

    @property
    def verdicts(self):
        return {result.claim: result.verdict for result in self.report.claims}

    def result(self, claim):
        (found,) = (result for result in self.report.results if result.claim == claim)
        return found
