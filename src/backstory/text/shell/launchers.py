"""Lists the programs that run another command, and says where in their arguments that command is.

`ssh` and `docker exec` are left out: what they run is on another system, which is often where a rule wants it.
"""

from dataclasses import dataclass
from typing import Literal

ALL = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Launcher:
    options: str = ""  # Written as in `Tool.options`.
    own_operands: int = 0  # How many come before the command.
    # What the words after those are: a command, one script cut into words, a script each, or a file to run.
    then: Literal["command", "script", "scripts", "file"] = "command"
    command_option: str = ""  # The command begins with this option's value.
    script_option: str = ""  # This option's value is a script.
    only_tells: str = ""  # Options with which it runs nothing.
    is_shell: bool = False  # With `-c` its first operand is a script, and without operands its input is.
    finds_package: bool = False  # It is only a way to reach a tool, so a rule about the tool's use holds without it.


_PLAIN = Launcher()
_SHELL = Launcher(options="-o= -O= --rcfile= --init-file=", then="file", only_tells="-n", is_shell=True)
_NPX = Launcher(options="--package,-p= --call,-c=", script_option="--call", finds_package=True)
_PACKAGE = Launcher(options="--package= --spec= --from= --with= --python,-p=", finds_package=True)
_UV_RUN = """--with,-w= --with-requirements= --with-editable= --extra= --group= --only-group= --no-group= --package=
--env-file= --index="""
_DOTENV = Launcher(options="--file,-f,-e= -v= -c=")
_AFTER_DASHES = Launcher(own_operands=ALL, command_option="--")

# By the program and its subcommands, with commas between those that work alike.
LAUNCHERS = {
    "nohup, builtin, corepack, setsid, chronic, unbuffer, busybox, cross-env, winpty, coproc, noglob": _PLAIN,
    "poetry run, pipenv run, pdm run, hatch run, rye run, asdf exec, pyenv exec, rbenv exec, nodenv exec": _PLAIN,
    "bundle exec, bundle e, composer exec, devbox run, git bisect run, yarn workspace * exec": _PLAIN,
    "time": Launcher(options="--format,-f= --output,-o="),
    "exec": Launcher(options="-a="),
    "command": Launcher(only_tells="-v -V"),
    "sudo": Launcher(options="--user,-u= --group,-g= --chdir,-D=/ -C= -h= -p= -T= --list,-l", only_tells="--list -e"),
    "doas": Launcher(options="-u="),
    "su, runuser, script": Launcher(options="--command,-c=", own_operands=ALL, script_option="--command"),
    "env": Launcher(options="--unset,-u= --chdir,-C=/ --split-string,-S=", script_option="--split-string"),
    "nice, ionice": Launcher(options="--adjustment,-n= -c="),
    "stdbuf": Launcher(options="-i= -o= -e="),
    "caffeinate": Launcher(options="-t= -w="),
    "strace, ltrace": Launcher(options="-o= -e= -s= -p="),
    "xvfb-run": Launcher(options="-s= -n="),
    "timeout, gtimeout": Launcher(options="--signal,-s= --kill-after,-k=", own_operands=1),
    "direnv exec, rustup run, nvm exec, taskset": Launcher(own_operands=1),
    "flock": Launcher(options="--timeout,-w= -E= --command,-c=", own_operands=1, script_option="--command"),
    "xargs": Launcher(options="-I= -J= --max-args,-n= --max-procs,-P= -L= --delimiter,-d= --arg-file,-a= -s= -E="),
    "parallel": Launcher(options="--jobs,-j,-P= -n= -N= -I= -a= --colsep= --halt= --joblog=", then="script"),
    "watch": Launcher(options="--interval,-n=", then="script"),
    "eval, git submodule foreach": Launcher(then="script"),
    "concurrently, trap": Launcher(options="--names,-n= --prefix-colors,-c=", then="scripts"),
    "git rebase": Launcher(own_operands=ALL, script_option="--exec"),
    "sh, bash, zsh, dash, ksh, ash, fish": _SHELL,
    "source, .": Launcher(then="file"),
    "cmd /c, cmd /C, cmd //c": Launcher(then="script"),
    "pwsh, powershell": Launcher(then="script"),
    "python": Launcher(then="file", command_option="-m", only_tells="-c", finds_package=True),
    "npx, npm exec, npm x": _NPX,
    "bunx, bun x, pnpm exec, pnpm dlx, yarn exec, yarn dlx, uvx, uv tool run, pipx run": _PACKAGE,
    "uv run": Launcher(options=_UV_RUN),
    "conda run, mamba run, micromamba run": Launcher(options="--name,-n= --prefix,-p= --cwd=/"),
    "pixi run": Launcher(options="--environment,-e= --manifest-path="),
    "volta run": Launcher(options="--node= --npm= --pnpm= --yarn= --env="),
    "fnm exec": Launcher(options="--using="),
    "dotenv, dotenv run, dotenvx run, env-cmd": _DOTENV,
    "mise exec, mise x, rtx exec, rtx x": Launcher(
        options="--cd,-C=/ --command,-c= --env,-E=", own_operands=ALL, command_option="--", script_option="--command"
    ),
    "doppler run, op run, infisical run, aws-vault exec, devenv shell, flox activate": _AFTER_DASHES,
    "nix develop, nix shell": Launcher(options="--command,-c=", own_operands=ALL, command_option="--command"),
    "nix-shell": Launcher(options="--run,--command=", own_operands=ALL, script_option="--run"),
}
# Programs that run a command for each file found, with the options that begin it.
FINDERS = {"find": ("-exec", "-execdir", "-ok", "-okdir"), "fd": ("-x", "-X", "--exec", "--exec-batch")}
