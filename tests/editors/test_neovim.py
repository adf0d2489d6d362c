"""The manual's set-up, in headless Neovim."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "editors.md"
SESSION = """
vim.cmd.edit("s.kora")
vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end)
local fault = vim.diagnostic.get(0)[1]
vim.api.nvim_win_set_cursor(0, { fault.lnum + 1, fault.col })
vim.lsp.buf.code_action({ apply = true })
vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end)
vim.lsp.buf.format({ timeout_ms = 60000 })
vim.cmd.write()
io.stdout:write(vim.json.encode(fault.message))
"""


def test_a_misspelling_is_fixed_and_the_file_formatted(need, tmp_path):
    version = subprocess.run([need("nvim"), "--version"], capture_output=True, text=True).stdout
    if re.match(r"NVIM v0\.[0-7]\.", version):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the set-up needs Neovim 0.8 or later")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    (tmp_path / "session.lua").write_text(SESSION)
    spec = 'classifier c\ntarget y\nfeatures { temp: float32 }\nrule "é😀": if temp > 1 then a\n'
    (tmp_path / "s.kora").write_text(spec.replace("if temp", "if   tmep"), encoding="utf-8")
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [need("nvim"), "--headless", "-u", "init.lua", "-c", "luafile session.lua", "-c", "qa!"]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | homes | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert 'no feature "tmep"' in json.loads(done.stdout), done.stderr
    assert (tmp_path / "s.kora").read_text(encoding="utf-8") == spec
