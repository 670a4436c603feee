"""Which commands a line runs, in which folders, and whether a rule's pattern names them."""

import random

import pytest

from backstory.text import shell


def pairs(table):
    return [tuple(map(str.strip, row.split(" :: "))) for row in table.strip().splitlines()]


SAME = pairs("""
    npm install :: npm isntall
    npm install :: npm add
    npm install -g :: npm i --global
    npm uninstall :: npm rm
    npm test :: npm run-script test
    npm run build :: npm.cmd run build
    npx jest :: npm exec jest
    pnpm add zod :: pnpm i zod
    pnpm run build :: pnpm build
    yarn add -D :: yarn add --dev
    pip install :: pip3.12 install
    pip install :: python3 -m pip install
    pip install -U :: py -mpip install --upgrade
    prisma migrate reset :: npx prisma migrate reset
    cargo build --release :: cargo b -r
    docker rm -f :: docker container remove --force
    docker rmi :: docker image rm
    docker compose down -v :: docker-compose down --volumes
    docker compose -f prod.yml up :: docker-compose --file=prod.yml up
    kubectl delete namespace prod :: kubectl delete ns/prod
    kubectl delete pods -n prod :: kubectl --namespace=prod delete po
    helm uninstall :: helm del
    git push origin main :: git push origin HEAD:main
    git push origin main :: git push origin feature:refs/heads/main
    git push -f origin main :: git push origin +main
    git push origin --delete old :: git push origin :old
    git branch -D :: git branch --delete --force
    git commit --no-verify :: git commit -n
    git checkout . :: git checkout -- .
    git add -A :: git stage --all
    rm -rf build :: rm -R --force ./build/
    rm -rf ~ :: rm -fr "$HOME/"
    sudo npm install :: sudo /usr/bin/npm i
    terraform apply -auto-approve :: terraform apply --auto-approve
    deploy --env prod :: deploy --env=prod
""")
CASES = pairs(r"""
    yarn install :: yarn
    yarn install :: yarn --cwd web --frozen-lockfile
    yarn add :: yarn workspace web add zod
    yarn :: yarn build
    pnpm install :: pnpm i zod
    npm install :: npm --fund false i
    npm install lodash :: npm i -D lodash@4
    pip install requests :: pip install 'requests>=2'
    cargo test :: cargo +nightly t
    docker image :: docker image rm x
    docker compose down :: docker-compose -f a.yml -p shop down
    kubectl delete deployment :: kubectl -n x delete svc,deployments.apps web
    terraform destroy :: terraform -chdir=infra apply -destroy
    git push -f :: git push origin main +x
    git push -f :: git push --mirror backup
    git push -f :: git push $(git remote) -f
    git push origin main :: git push --all origin
    git push origin main :: git push -o ci.skip origin a +b:main
    git commit --no-verify :: git commit -anm wip
    git commit :: git commit -m --help
    git commit :: git commit -m -h
    make deploy :: make -j4 build deploy
    rm -rf :: find . -name x -exec rm -rf {} +
    rm -rf :: find . -exec echo {} \; -execdir sh -c 'rm -rf "$1"' _ {} \;
    rm -rf :: ls | xargs -0 -I {} -n1 rm -rf {}
    rm -rf :: parallel -j 4 rm -rf ::: a b
    rm -rf :: rm -rf -- --help
    rm -rf :: rm app/(shop)/page.tsx -rf
    rm -rf :: rm -rf @(build|dist)
    rm -rf :: rm -rf !(src)
    npm install :: if !(npm i); then exit; fi
    npm install :: parallel ::: 'npm i' ls
    npm install :: mise exec node@20 -- npm i
    npm install :: mise x -c 'npm i'
    npm install :: direnv exec . npm i
    npm install :: nix develop .#web -c npm i
    npm install :: nix-shell -p nodejs --run 'npm i'
    npm install :: dotenv -e .env -- npm i
    npm install :: timeout -k 5 1m nice -n 5 env -u X A=1 npm i
    npm install :: flock /tmp/lock npm i
    npm install :: su app -c 'npm i'
    npm install :: npx npm@10 install
    npm install :: cmd.exe /c npm i
    npm install :: $(which npm) i
    npm install :: echo 'npm i' | sudo bash
    npm install :: printf 'cd web\nnpm i\n' | sh -s
    npm install :: bash <<< 'npm i'
    npm install :: bash -euo pipefail -c 'npm i'
    npm install :: case $a in x) npm i;; esac
    npm install :: for x do npm i; done
    npm install :: time { npm i; }
    npm install :: $"npm" i
    npm install :: echo ${x:- #}; npm i
    npm install :: echo ${x:-'}'}; npm i
    npm install :: echo "${x:-"it's"}"; npm i
    npm install :: echo "${x:-it's}"; npm i; echo 'done'
    npm install :: echo ${x:-${y:-$(npm i)}}
    npm install :: echo "${x:-'$(npm i)'}"
    npm install :: words=(`npm i`)
    npm install :: echo $((`npm i` + 1))
    npm install :: ((`npm i` + 1))
    npm install :: echo `echo \`npm i\``
    npm install :: npm install --help; npm install
    npm install :: npm install --dry-run=false
    npm install --dry-run :: npm i --dry-run
    npm run deploy :: npm run deploy --dry-run
    pip install :: conda run -n shop pipenv run python -u -m pip install x
    pytest :: uv --directory api run --with x pytest -v
    prisma migrate reset :: npx -y prisma@5 migrate reset
    prisma migrate reset :: npm exec -- prisma migrate reset
    prisma migrate reset :: pnpm --filter db prisma migrate reset
    ./deploy.sh :: bash scripts/deploy.sh
    psql :: psql -h db
    shutdown :: shutdown -h
    docker run :: docker run -h box alpine
    helm install :: helm install web chart --version 1.2
    kubectl delete :: kubectl delete pod x --dry-run=none
    sudo :: sudo npm install --help
    docker-compose :: docker-compose up
""")
OTHER_COMMANDS = pairs(r"""
    npm install :: npm ci
    npm install :: npm --silent run install
    npm install :: mise exec -- echo npm install
    npm install :: find . -name 'npm install' -exec grep npm install {} +
    npm install :: echo 'npm i' | bash lint.sh
    npm install :: echo 'npm i' | grep npm
    npm install :: bash -n -c 'npm i'
    npm install :: words=(npm install)
    npm install :: echo ${x:-a; npm i }
    npm install :: echo ${x:-'$(npm i)'}
    npm install :: for word in do npm i; do :; done
    npm install :: docker compose exec web npm install
    npm :: command -v npm
    npm :: npx jest
    npm run build :: npm run test build
    npx jest :: pnpm exec jest
    pnpm add :: pnpm install --filter web
    pnpm install :: pnpm add zod
    yarn install :: yarn build
    rm -r :: pnpm rm -r zod
    pip install :: uv pip install x
    pip install :: python tool.py -m pip install
    sudo pip install :: pip install x
    docker rm :: docker volume rm x
    docker compose down :: docker compose exec web down
    docker-compose :: docker compose up
    kubectl delete pod :: kubectl delete svc x -n pod
    terraform apply -auto-approve :: terraform apply
    git push origin main :: git push origin main:feature
    git push origin main :: git push origin my-feature maintenance feature/main
    git push -f origin main :: git push origin +feature main
    git push -f :: git push origin my-feature --follow-tags
    git push -d :: git push origin a:b
    git push :: git stash push
    git push :: git --no-pager log push
    git commit -n :: git commit -mnote
    git checkout -- :: git checkout main
    git branch -D :: git branch -d x
    git stash drop :: git stash push -m drop
""")
IDLE = pairs("""
    npm install :: npm install --help
    npm install :: sudo npm i -h zod
    npm install :: npm install --version
    npm install :: npm install --dry-run zod
    npm :: npm help install
    npm :: npm -v
    yarn install :: yarn --version
    pip install :: python -m pip install -h
    git push -f :: git push -fn
    git clean -f :: git clean -ndf
    docker rm :: docker container rm -h
    docker compose :: docker-compose --version
    kubectl delete :: kubectl delete pod x --dry-run=client
    terraform destroy :: terraform destroy -help
    make deploy :: make -n deploy
    prisma migrate reset :: npx prisma migrate reset -h
""")


@pytest.mark.parametrize(("one", "other"), SAME)
def test_a_rule_may_use_either_spelling(one, other):
    assert shell.runs(one, other) and shell.runs(other, one)


@pytest.mark.parametrize(("pattern", "line"), CASES)
def test_a_command_is_found_however_it_is_written_or_started(pattern, line):
    assert shell.runs(line, pattern)


@pytest.mark.parametrize(("pattern", "line"), OTHER_COMMANDS)
def test_a_command_that_only_looks_alike_passes(pattern, line):
    assert not shell.runs(line, pattern)


@pytest.mark.parametrize(("pattern", "line"), IDLE)
def test_a_call_that_changes_nothing_passes(pattern, line):
    assert not shell.runs(line, pattern)


@pytest.mark.parametrize(
    ("line", "is_run"),
    [
        ("bash <<'EOF'\ncd web\nnpm i\nEOF", True),
        ("cat <<-EOF | sh\n\tnpm i\n\tEOF", True),
        ("bash -c \"$(cat <<'EOF'\nnpm i\nEOF\n)\"", True),
        ("cat <<EOF\n$(npm i)\nEOF", True),
        ("echo $((1<<2))\nnpm i", True),
        ("cat <<'EOF'\n$(npm i)\nEOF", False),
        ("python <<EOF\nnpm i\nEOF", False),
        ('git commit -m "$(cat <<\'EOF\'\n1) don\'t say "x"\nnpm i\nEOF)"', False),
    ],
)
def test_a_here_document_counts_only_where_a_shell_runs_it(line, is_run):
    assert shell.runs(line, "npm install") is is_run


@pytest.mark.parametrize(
    ("line", "folders"),
    pairs("""
        ls :: -
        make :: /work/shop
        cd web && make; make; cd ../../api/. && make :: /work/shop/web /work/api
        (cd web; make); make :: /work/shop/web /work/shop
        echo $(cd web && make) && make :: /work/shop/web /work/shop
        { cd web; }; make :: /work/shop/web
        cd web | cat; make :: /work/shop
        sh -c 'cd web && make'; make :: /work/shop/web /work/shop
        eval 'cd web'; make :: /work/shop/web
        pushd /a >/dev/null; pushd b; make; popd; make; popd; make :: /a/b /a /work/shop
        cd /a; cd -P /b; cd -; make :: /a
        cd; make; cd ~/a; make; cd "${HOME}/b" && make :: /home/me /home/me/a /home/me/b
        D=../api; cd "$D" && make :: /work/api
        cd $(pwd)/web && make :: /work/shop/web
        cd $(git rev-parse --show-toplevel) && make :: /work/shop
        make -C a -Cb; make --directory=/c; make :: /work/shop/a/b /c /work/shop
        env -C web make; uv run --directory ~ make :: /work/shop/web /home/me
    """),
)
def test_the_folder_follows_the_line(line, folders, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")

    assert shell.folders_running(line, "make", "/work/shop") == folders.strip("-").split()


@pytest.mark.parametrize(
    ("line", "folder"),
    pairs("""
        git -C ../api status :: /work/api
        git commit -C HEAD :: /work/shop
        npm i --prefix web :: /work/shop/web
        pnpm -C web build :: /work/shop/web
        yarn --cwd=web :: /work/shop/web
        grep -C 3 x :: /work/shop
    """),
)
def test_a_tool_may_be_given_its_folder(line, folder):
    assert list(shell.located(line, "/work/shop/")) == [(line.split(), folder)]


def test_a_parameter_expansion_is_one_word():
    assert list(shell.commands("deploy ${TEAM:+--team $TEAM} -y")) == [["deploy", "${TEAM:+--team $TEAM}", "-y"]]


@pytest.mark.parametrize("line", ["ls\n\\npm i", "n\\\npm i", "a | b | c\nnpm i 2>&1", "cat <<EOF\n  `npm i`\nEOF"])
def test_a_line_break_hides_no_command(line):
    assert shell.runs(line, "npm install")


def test_the_name_of_a_script_is_not_listed_as_a_program():
    assert list(shell.commands("pnpm lint")) == [["pnpm", "lint"]]


def test_no_text_breaks_the_reading_or_hides_the_command_before_it():
    chance = random.Random(1)
    words = {word for row in (*SAME, *CASES) for word in row[1].split()}
    pieces = [*sorted(f"{word} " for word in words), *"\n\"'`\\(){}<>|&;$#=-\0" * 8, "<<E", "\nE\n", "$(", "${", "''"]
    texts = ["".join(chance.choices(pieces, k=chance.randint(1, 14))) for _ in range(3000)]
    texts += [opening * 5000 for opening in ("$(", '"$(', "${", '"${', '"${"$(')]

    for text in (*texts, "sudo " * 500, "cat|" * 5000 + "sh", "`" * 5000):
        assert shell.runs(f"npm i\n{text}", "npm install")
        shell.runs("npm i", text)
