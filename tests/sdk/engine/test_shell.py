import shutil
import subprocess
from random import Random

import pytest

from mpr_client._engine.shell import parse_commands
from tests.conftest import unavailable
from tests.sdk.engine.helpers import explanation, verdict

NO_FORCE = '!commands(args.line).exists(c, c[0] == "git" && "push" in c && "-f" in c)'


@pytest.mark.parametrize(
    "line",
    [
        "git -C . push -f",
        "make && git push -f || true",
        "(cd site; git push -f) &",
        "yes | git push -f 2>&1 | tail",
        'echo "$(git push -f)"',
        "echo `git push -f`",
        "diff <(git push -f) old",
        "SAFE=$(git push -f) make",
        "GIT_TRACE=1 'git' \"push\" \\-f",
        "git pu\\\nsh $'\\x2df'",
        "make && git push >log -f",
        "time git push -f",
        "for each in a b; do git push -f $each; done",
        "cat <<EOF\n$(git push -f)\nEOF",
        "cat <<EOF && git push -f\nnotes\nEOF",
        "ls | sort | head\ngit push -f && echo done",
        "ls\n\\git push -f",
        "ls\r\ngit push -f\r\n",
    ],
)
def test_command_is_found_wherever_it_stands(line):
    assert verdict(NO_FORCE, {"line": line}) == "violated"


@pytest.mark.parametrize(
    "line",
    [
        "",
        'git commit -m "never git push -f"',
        "git commit -m \"$(cat <<'EOF'\nIt's no git push -f (see `notes`)\nEOF\n)\"",
        "git push; rm -f lock",
        "git push # -f",
        "echo '$(git push -f)'",
        "cat <<'EOF'\n$(git push -f)\nEOF",
        "git push > -f",
    ],
)
def test_mention_is_no_command(line):
    assert verdict(NO_FORCE, {"line": line}) == "satisfied"


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ('rm "$DIR"/*.{o,a} ~ "$(pwd -P)"', [["rm", "$DIR/*.{o,a}", "~", "$(pwd -P)"], ["pwd", "-P"]]),
        ("A=1; B=2 C=3; >out; export C='d e'", [["export", "C=d e"]]),
        ("[ ! -d é ] && [[ -f x ]]", [["[", "!", "-d", "é", "]"]]),
        ("python - <<'EOF'\nprint(1)\nEOF", [["python", "-"]]),
        ("echo {\U0010ffff} a\u2003b", [["echo", "{\U0010ffff}", "a\u2003b"]]),
    ],
)
def test_words_lose_their_quotes_and_keep_their_expansions(line, commands):
    assert parse_commands(line) == commands


@pytest.mark.parametrize(
    "line",
    [
        'git push "-f',
        "git push &&",
        "cat <<EOF\n`git push -f`\nEOF",
        "cat <<EOF\n  $(git push -f)\nEOF",
        "echo `echo \\`git push -f\\``",
        "echo `ls` `git push -f`",
        "echo ${name:-`git push -f`}",
        "echo \"${name:-'$(git push -f)'}\"",
        "time { git push -f; }",
        "git push\0 -f",
        "echo \ud800",
        pytest.param("$(" * 20 + "ls" + ")" * 20, id="deep"),
        pytest.param("a=(" * 30_000, id="read again and again"),
        pytest.param("a|" * 40_000 + "(", id="endless pipeline"),
        pytest.param("a" * 100_001, id="long"),
        ["git", "push", "-f"],
    ],
)
def test_line_that_the_parser_may_misread_is_unknown(line):
    assert verdict(NO_FORCE, {"line": line}) == "unknown"


def test_denial_names_the_command_or_says_that_there_is_no_reading():
    assert explanation(NO_FORCE, {"line": "make && git 'push' -f"}) == 'it runs "git push -f"'
    assert "cannot be parsed as a shell line" in explanation(NO_FORCE, {"line": "git push '"})


WORDS = r"""a -f --x=y - 2 a=b a#b \; {} é in ] "" "a;b" '$(q)' a"b"c "a\"b" $'a\tb' \\ "\$x" "it's" """.split()  # noqa: SIM905
WORDS += ['"a b"', "a\\ b", "a\\\nb", '"a\nb"']
REDIRECTS = [">/dev/null", "2>&1", "< /dev/null", "<<< x"]
ASSIGNMENTS = ["A=1", 'A="x y"', "A=$(c0 x)", "A=`c0 y`"]
JOINTS = [
    *("{}; {}", "{}\n{}", "{} && {}", "{} | {}", "{} | c0 | c0\n{}", "{} # c; d\n{}", "( {} ) && {{ {}; }}"),
    *("if {}; then {}; fi", 'X="$( {} )"; {}', "{}; c0 <<'E' | c0\n$(q)\nE\n{}"),
]
# Every command is missing, so Bash runs only this, which writes the command's words in one piece.
PRELUDE = r"""PATH=/nonexistent
command_not_found_handle() { printf -v words '%s\37' "${@//$'\n'/NEWLINE}"; printf '%s\36' "$words" >&3; }
exec 3>&1
"""


def random_line(random, depth):
    if depth:
        return random.choice(JOINTS).format(random_line(random, depth - 1), random_line(random, depth - 1))
    words = [random.choice(["c1", '"c2"', "\\c3"]), *random.choices(WORDS, k=random.randrange(4))]
    if random.random() < 0.3:
        words.insert(random.randrange(1, len(words) + 1), random.choice(REDIRECTS))
    return " ".join(random.choices(ASSIGNMENTS, k=random.random() < 0.2) + words)


def test_random_line_has_the_commands_that_bash_runs():
    bash = shutil.which("bash")
    if not bash or subprocess.run([bash, "-c", "((BASH_VERSINFO >= 4))"]).returncode:
        unavailable("Bash 4 or later is not installed")
    random = Random(0)
    lines = [random_line(random, random.randrange(3)) for _ in range(120)]
    read = {line: commands for line in lines if (commands := parse_commands(line)) is not None}
    assert len(read) > 0.9 * len(set(lines))

    for line, commands in read.items():
        output = subprocess.run([bash, "-c", PRELUDE + line], capture_output=True, encoding="utf-8").stdout
        ran = [words.replace("NEWLINE", "\n").split("\37")[:-1] for words in output.split("\36")[:-1]]
        assert sorted(commands) == sorted(ran), line
