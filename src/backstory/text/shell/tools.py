"""Describes each tool's command line. A tool that is not here is read by the usual conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Tool:
    # By the subcommands that they belong to: "" is everywhere, and a final "$" is only right after that subcommand.
    # Commas join the spellings of one option, with the name that we use first. It ends in "=" if it takes a value, and
    # in "=/" if that is the folder to run in. "--a+--b,-c" says that -c stands for both.
    options: Mapping[str, str] = field(default_factory=dict)
    # Each subcommand with its other spellings. "*" is any one word.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # What a subcommand with certain options does as well.
    implies: Mapping[str, str] = field(default_factory=dict)
    groups: str = ""  # Subcommands that have subcommands of their own.
    subcommands: str = ""  # Listed where the tool has more options with values than we can list.
    default: str = ""  # The subcommand that it runs when given none.
    runs_scripts: bool = False  # A word that is no subcommand of its own is short for `run WORD`.
    has_subcommands: bool = True
    takes_packages: bool = False  # `name@1` and `name==1` are `name`.
    single_dash: bool = False  # `-name` is one option.


COMMON_OPTIONS = "--force,-f --recursive,-r --global,-g --all,-a --yes,-y --dry-run,--dryrun"
# Elsewhere a final `-h` asks for help.
H_IS_NOT_HELP = "ls du df free sort tree shutdown halt rsync tar zip grep ln chown chgrp chmod touch cp ncdu sudo"
PROGRAM_ALIASES = {
    "docker-compose": "docker compose",
    "podman-compose": "podman compose",
    "pnpx": "pnpm dlx",
    "yarnpkg": "yarn",
    "nodejs": "node",
    "py": "python",
    "gmake": "make",
    "bundler": "bundle",
    "apt-get": "apt",
    "py.test": "pytest",
}
# Subcommands that are also a program.
SHORTCUTS = {"npm exec": "npx", "bun x": "bunx", "uv tool run": "uvx"}
# A push of every branch is taken to include these.
USUAL_BRANCHES = ("main", "master")
KUBERNETES_KINDS = """pod po; service svc; deployment deploy; namespace ns; node no; configmap cm; secret; job;
cronjob cj; daemonset ds; statefulset sts; replicaset rs; replicationcontroller rc; ingress ingresses ing; event ev;
persistentvolume pv; persistentvolumeclaim pvc; serviceaccount sa; endpoints ep; horizontalpodautoscaler hpa;
customresourcedefinition crd crds; networkpolicy networkpolicies netpol; poddisruptionbudget pdb; role; rolebinding;
storageclass storageclasses sc; resourcequota quota; limitrange limits; clusterrole; clusterrolebinding"""

_SAVING = "--save-dev,--dev,-D --save-exact,--exact,-E --registry= --tag= --help,-h"
_SCRIPT_RUNNER_SUBCOMMANDS = """add install remove update upgrade run exec dlx create init link unlink list ls why
outdated audit publish pack patch config cache bin info help login logout version rebuild dedupe licenses"""
_GIT = Tool(
    options={
        "": "--help,-h",
        "$": "-C=/ --work-tree=/ --git-dir= -c= --namespace= --config-env= --version,-v",
        "push|clean|add|rm|mv|prune": "--dry-run,-n",
        "push": "--delete,-d --set-upstream,-u --push-option,-o= --repo= --receive-pack,--exec= --all,--branches",
        "commit": "--no-verify,-n --signoff,-s --reuse-message,-C= --author= --date= --fixup=",
        "commit|tag|merge|stash|notes": "--message,-m= --file,-F=",
        "add": "--all,-A --update,-u --patch,-p",
        "branch|tag": "--delete,-d",
        "branch": "--delete+--force,-D --move,-m --move+--force,-M",
        "clean": "--exclude,-e= --interactive,-i",
        "rebase": "--interactive,-i --exec,-x= --onto=",
        "pull": "--rebase,-r",
        "switch": "--create,-c --force,--discard-changes",
        "restore": "--staged,-S --worktree,-W --source,-s=",
        "stash": "--include-untracked,-u",
        "log": "--grep= --author= -S= -G=",
    },
    aliases={"add": "stage", "remote remove": "remote rm", "stash push": "stash save", "blame": "annotate"},
    implies={"push --mirror": "push --force --all"},
    groups="stash remote submodule worktree reflog bisect notes lfs",
)
_NPM = Tool(
    options={
        "": f"{_SAVING} --prefix,-C=/ --workspace,-w= --loglevel= --cache= --userconfig= --omit= --version,-v",
        "exec": "--package= --call,-c=",
    },
    aliases={
        "install": "i, add, in, ins, inst, insta, instal, isnt, isnta, isntal, isntall",
        "ci": "clean-install, ic, install-clean, isntall-clean",
        "install-test": "it",
        "uninstall": "un, unlink, remove, rm, r",
        "update": "up, upgrade, udpate",
        "run": "run-script, rum, urn",
        "run test": "test, t, tst",
        "run start": "start",
        "run stop": "stop",
        "exec": "x",
        "init": "create, innit",
        "link": "ln",
        "ls": "list",
        "view": "info, show, v",
        "config": "c",
        "config set": "set",
        "rebuild": "rb",
        "dedupe": "ddp",
        "publish": "pub",
        "cache clean": "cache clear, cache rm",
    },
    implies={"install-test": "install", "install --location=global": "install --global"},
    groups="run cache config audit",
    subcommands="install ci uninstall update run test start exec init link ls view config publish help audit explain",
    takes_packages=True,
)
_PNPM = Tool(
    options={"": f"{_SAVING} --dir,--prefix,-C=/ --filter,-F= --workspace-root,-w --package=", "$": "--version,-v"},
    aliases={
        "install": "i",
        "add *": "install *",
        "remove": "rm, uninstall, un, uni",
        "update": "up, upgrade",
        "run": "run-script",
        "run test": "t, tst",
        "list": "ls",
        "link": "ln",
        "rebuild": "rb",
    },
    groups="run store config",
    subcommands=f"{_SCRIPT_RUNNER_SUBCOMMANDS} store env import prune fetch deploy setup root",
    runs_scripts=True,
    takes_packages=True,
)
_YARN = Tool(
    options={"": f"{_SAVING} --cwd=/", "$": "--version,-v", "dlx": "--package,-p="},
    aliases={"": "workspace *", "upgrade": "up"},
    implies={"global add": "add --global"},
    groups="run global cache config",
    subcommands=f"{_SCRIPT_RUNNER_SUBCOMMANDS} global workspace workspaces set npm plugin",
    default="install",
    runs_scripts=True,
    takes_packages=True,
)
_BUN = Tool(
    options={"": f"{_SAVING} --cwd=/ --filter,-F=", "$": "--version,-v", "add|install": "--save-dev,-d"},
    aliases={"install": "i", "add": "a", "add *": "install *", "remove": "rm, uninstall", "create": "c"},
    groups="run pm",
    subcommands=f"{_SCRIPT_RUNNER_SUBCOMMANDS} x pm test build",
    runs_scripts=True,
    takes_packages=True,
)
_INSTALLING = "--upgrade,-U --requirement,-r= --editable,-e= --index-url,-i= --constraint,-c= --target,-t="
_DOCKER = Tool(
    options={
        "$": "--context,-c= --host,-H= --config= --log-level,-l= --version,-v",
        "compose$": """--file,-f= --project-name,-p= --project-directory=/ --profile= --env-file= --progress= --ansi=
            --parallel= --version,-v""",
        "compose down|compose rm|rm": "--volumes,-v",
        "compose up|run|exec": "--detach,-d",
        "run|create|exec": """--volume,-v= --publish,-p= --env,-e= --user,-u= --workdir,-w= --hostname,-h= --name=
            --network,--net= --interactive,-i --tty,-t""",
        "build": "--tag,-t= --file,-f=",
    },
    aliases={
        **{verb: f"container {verb}" for verb in ("run", "exec", "kill", "stop", "start", "restart", "create", "cp")},
        **{verb: f"container {verb}" for verb in ("logs", "attach", "commit", "pause", "rename", "update", "export")},
        **{verb: f"image {verb}" for verb in ("push", "pull", "tag", "save", "load", "history", "import")},
        "rm": "container rm, container remove",
        "ps": "container ls, container list, container ps",
        "rmi": "image rm, image remove",
        "images": "image ls, image list",
        "build": "image build, builder build, buildx build, buildx b",
        "volume rm": "volume remove",
        "volume ls": "volume list",
        "network rm": "network remove",
    },
    implies={"build --push": "push"},
    groups="compose container image volume network system builder buildx stack service",
)
_KUBECTL = Tool(
    options={
        "": """--namespace,-n= --context= --kubeconfig= --cluster= --user= --server,-s= --as= --token= --output,-o=
            --request-timeout= --selector,-l= --container,-c= --all-namespaces,-A --help,-h -v=""",
        "apply|create|delete|replace|get|diff": "--filename,-f= --kustomize,-k= --recursive,-R",
    },
    groups="rollout config",
)
_TERRAFORM = Tool(
    options={"": "--help,--h", "$": "--chdir=/ --version,--v"},
    implies={"apply -destroy": "destroy"},
    groups="state workspace",
    single_dash=True,
)
_PACKAGE_MANAGER = Tool(
    options={"": "--yes,-y,--assume-yes --dry-run,-s,--simulate --option,-o= --help,-h"}, takes_packages=True
)
_FILE_TOOL = Tool(options={"": "--recursive,-R"}, has_subcommands=False)

TOOLS = {
    "git": _GIT,
    "npm": _NPM,
    "pnpm": _PNPM,
    "yarn": _YARN,
    "bun": _BUN,
    "kubectl": _KUBECTL,
    **dict.fromkeys(("docker", "podman"), _DOCKER),
    **dict.fromkeys(("terraform", "tofu"), _TERRAFORM),
    **dict.fromkeys(("rm", "cp", "chmod", "chown", "chgrp"), _FILE_TOOL),
    **dict.fromkeys(("cat", "mv", "touch", "rmdir", "dd", "curl", "wget", "pytest"), Tool(has_subcommands=False)),
    **dict.fromkeys(("npx", "bunx", "uvx"), Tool(takes_packages=True)),
    "apt": _PACKAGE_MANAGER,
    "pip": Tool(
        options={"": "--python= --proxy= --cache-dir= --log= --help,-h", "$": "--version,-V", "install": _INSTALLING},
        subcommands="install uninstall download list show freeze help config cache wheel index",
        takes_packages=True,
    ),
    "uv": Tool(
        options={
            "": "--directory=/ --project= --python,-p= --cache-dir= --config-file= --color= --help,-h",
            "$": "--version,-V",
            "pip install": _INSTALLING,
        },
        aliases={"remove": "rm", "venv": "virtualenv, v"},
        groups="pip tool python cache",
        takes_packages=True,
    ),
    "poetry": Tool(options={"": "--directory,-C=/ --project,-P= --version,-V --help,-h"}, takes_packages=True),
    "conda": Tool(
        options={"": "--name,-n= --prefix,-p= --channel,-c= --help,-h"},
        aliases={"remove": "uninstall", "update": "upgrade"},
        takes_packages=True,
    ),
    "cargo": Tool(
        options={
            "": "--package,-p= --manifest-path= --config= --color= -Z= --release,-r --help,-h",
            "$": "-C=/ --version,-V",
            "publish|add|remove|update|clean": "--dry-run,-n",
        },
        aliases={"build": "b", "check": "c", "doc": "d", "run": "r", "test": "t", "remove": "rm"},
        takes_packages=True,
    ),
    "go": Tool(options={"": "--C=/ --help,--h"}, groups="mod work", takes_packages=True, single_dash=True),
    "bundle": Tool(aliases={"install": "i", "exec": "e, ex, exe"}, default="install"),
    "gem": Tool(aliases={"install": "i"}),
    "rails": Tool(
        aliases={"server": "s", "console": "c", "generate": "g", "destroy": "d", "test": "t", "dbconsole": "db"}
    ),
    "composer": Tool(
        options={"": "--working-dir,-d=/ --help,-h"},
        aliases={"install": "i", "update": "u, upgrade", "require": "r", "remove": "rm, uninstall"},
    ),
    "brew": Tool(aliases={"install": "instal", "uninstall": "rm, remove", "list": "ls", "update": "up"}),
    "helm": Tool(
        options={"": "--namespace,-n= --kube-context= --kubeconfig= --values,-f= --set= --help,-h"},
        aliases={"uninstall": "delete, del, un", "list": "ls"},
        implies={"upgrade --install": "install"},
        groups="repo",
    ),
    "gh": Tool(
        options={"": "--repo,-R= --title= --body= --search=", "pr merge": "--squash,-s --rebase,-r --delete-branch,-d"},
        aliases={
            **{f"{noun} create": f"{noun} new" for noun in ("pr", "issue", "repo", "release")},
            **{f"{noun} list": f"{noun} ls" for noun in ("pr", "issue", "repo", "release")},
            "pr checkout": "co",
        },
        groups="pr issue repo release run workflow secret auth",
    ),
    "pulumi": Tool(options={"": "--cwd,-C=/ --stack,-s="}, aliases={"up": "update", "destroy": "down, dn"}),
    "make": Tool(
        options={"": "--directory,-C=/ --file,--makefile,-f= --dry-run,-n,--just-print,--recon --version,-v --help,-h"},
        has_subcommands=False,
    ),
    "ninja": Tool(options={"": "-C=/ --dry-run,-n"}, has_subcommands=False),
    "just": Tool(options={"": "--working-directory,-d=/ --justfile,-f= --dry-run,-n"}),
    "rsync": Tool(options={"": "--dry-run,-n --rsh,-e="}, has_subcommands=False),
    "sed": Tool(options={"": "--in-place,-i --expression,-e="}, has_subcommands=False),
    "kill": Tool(options={"": "--9,--KILL,--SIGKILL"}, has_subcommands=False, single_dash=True),
    "find": Tool(options={"": "--name= --iname= --path= --type="}, has_subcommands=False, single_dash=True),
    "python": Tool(options={"$": "--version,-V -m= -c= -W= -X="}),
    "node": Tool(options={"$": "--version,-v --eval,-e= --require,-r="}),
}
