"""Small files of each format, whole and damaged."""

import random
import warnings

import pytest
from helpers import DATA, error_of, json_of

import fieldwright as fw
from fieldwright import commands
from fieldwright.profiling import costs

STACK = "a.out 7/7 [001] 1.5: {} cpu-clock:u: \n\t 4a {}+0x1f (/a.out)\n\t 4b main+0x2 (/a.out)\n\n"
#: In each, `hot` has three quarters of the cost, and `ns::cold` the rest.
FILES = {
    "perf script": "# header\n" + STACK.format(1000, "hot") * 3 + STACK.format(1000, "ns::cold"),
    "perf script with periods": STACK.format(3000, "hot") + STACK.format(1000, "ns::cold"),
    "perf script without stacks": "".join(
        f"  my app  7  1.5:  10 cycles:  4a {name}+0x1 (/a b (deleted))\n"
        for name in ("hot", "ns::cold", "hot", "hot")
    ),
    "folded stacks": "main;hot 2\nmain;ns::cold(int, int) 1\nmain;hot;hot 1\n",
    "gprof": (
        "Flat profile:\n\n  %   cumulative   self              self     total\n"
        " time   seconds   seconds    calls   s/call   s/call  name\n"
        " 75.00      1.50     1.50       12     0.12     0.12  hot\n"
        " 25.00      2.00     0.50                             ns::cold(int)\n\n"
        " %         the percentage of the total running time of the\n"
    ),
    "llvm-profdata": (
        "Counters:\n  hot:\n    Hash: 0x1\n    Counters: 3\n    Function count: 1\n"
        "    Block counts: [2, 3]\n  _ZN2ns4coldEv:\n    Hash: 0x2\n    Counters: 1\n"
        "    Function count: 2\n    Block counts: []\nFunctions shown: 2\nTotal functions: 2\n"
    ),
    "Nsight Compute raw": (
        '==PROF== Connected\n"ID","Kernel Name","gpu__time_duration.sum"\n"","","us"\n'
        '"0","hot","1,000.5"\n"1","ns::cold(int, int)","500"\n"2","hot","499.5"\n'
    ),
    "Nsight Compute details": (
        "ID,Kernel Name,Metric Name,Metric Unit,Metric Value,Rule Name\n"
        "0,hot,Duration,msecond,1.5\n0,hot,Memory Throughput,%,50\n0,hot,,,,SOLBottleneck\n"
        "    The system does not have any NVLink connections.\n\n"
        "1,ns::cold,Duration,us,500\n1,ns::cold,Memory Throughput,Gbyte/s,2\n"
    ),
    "Nsight Systems": (
        "Processing [a]\nTime (%);Total Time (us);Instances;Name\n75,0;1.500;2;hot\n"
        "25,0;500;1;ns::cold\n\nProcessing [b]\nTime (%);Count\n"
    ),
    "Nsight Systems in columns": (
        " Time (%)  Total Time (ns)  Instances  Name\n --------  ---------------  ---------  ----\n"
        "     75.0            3,000          2  hot\n"
        "     25.0            1,000          1  ns::cold(int)\n"
    ),
    "VTune hotspots": "Function\tCPU Time\tModule\nhot\t0.750s\ta\nns::cold\t0.250s\ta\n"
    "Total\t1\t\n",
    "VTune top-down": (
        'Function Stack,CPU Time:Self\nTotal,0\n hot,0.5\n  "ns::cold(int, int)",0.25\n hot,0.25\n'
    ),
}


def imported(tmp_path, content, **options):
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return commands.import_profile(tmp_path / "file", **options)


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_known_by_its_content(tmp_path, name):
    found = imported(tmp_path, FILES[name], out=tmp_path / "kept.json")
    assert name.startswith(found["profiler"])
    assert [f["name"] for f in found["functions"]] == ["hot", "ns::cold"]
    assert [f["share"] for f in found["functions"]] == pytest.approx([0.75, 0.25])
    assert imported(tmp_path, "\ufeff" + FILES[name].replace("\n", "\r\n")) == found
    assert commands.import_profile(tmp_path / "kept.json") == found


def test_a_launch_without_a_time_is_noted(tmp_path):
    found = imported(tmp_path, FILES["Nsight Compute raw"].replace("499.5", "n/a"))
    assert found["notes"] == ["1 of 3 launches have no time, and count as 0."]


def test_a_function_that_calls_itself_counts_once(tmp_path):
    assert imported(tmp_path, FILES["folded stacks"])["functions"][0]["inclusive_share"] == 0.75


def test_a_full_tree_keeps_the_ranking(tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "MAX_FRAMES", 4)
    found = imported(tmp_path, "".join(f"main;caller{k};leaf{k % 2} {k}\n" for k in range(10)))
    costly = [(f["name"], f["cost"]) for f in found["functions"] if f["cost"]]
    assert costly == [("leaf1", 25), ("leaf0", 20)]
    assert "lost their callers" in found["notes"][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file is empty"),
        (FILES["Nsight Compute details"][:-15], "file:8: the file is cut off"),
        ("\n", "file is empty"),
        ("  Metric Name  Metric Unit  Metric Value\n", "--csv --page raw"),
        ("Dear reader,\n", "no profile of a known format"),
        (b"PERFILE2\0\0\xff", "perf script -i"),
        (FILES["gprof"].encode("utf-16"), "save it as UTF-8"),
        (FILES["perf script"][:-9], r"file:16: the file is cut off"),
        (FILES["folded stacks"][:-3], r"file:3: the file is cut off"),
        (FILES["llvm-profdata"][:-40], "cut off"),
        (FILES["Nsight Compute raw"][:-4], "cut off within quotes"),
        (FILES["Nsight Compute details"].replace("msecond", "weeks"), "file:2: the unit 'weeks'"),
        (FILES["Nsight Systems"].replace(",0", ""), "file:3: .* is 1.500, and the file does not"),
        (FILES["VTune hotspots"].replace("0.250", "-1"), "file:3: `cpu time` is '-1'"),
        ("Function,CPU Time\n", "a header, and no figures"),
        ('{"format": "fieldwright-profile", "version": 1', "cut off or damaged"),
        ('{"format": "fieldwright-profile", "version": 2}', "version 2, and this release reads 1"),
        ('{"format": "fieldwright-results"}', "not a profile"),
        ('{"a":' * 100_000, "damaged"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_one_clear_error(tmp_path, content, message):
    with pytest.raises(fw.FieldwrightError, match=message):
        imported(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [FILES["perf script"][:-1], "a;b 12", FILES["gprof"].partition(" 25.00")[0]],
    ids=["perf script", "folded", "gprof"],
)
def test_a_cut_that_leaves_a_valid_file_is_suspected(tmp_path, content):
    with pytest.warns(UserWarning, match="may be cut off"):
        imported(tmp_path, content)


def test_damaged_files_give_a_report_or_a_clear_error(tmp_path):
    rng, outcomes = random.Random(0), set()
    stored = [path.read_text() for path in sorted(DATA.glob("formats/profiles_1/*profile.json"))]
    for text in [*FILES.values(), *stored] * 25:
        at = rng.randrange(len(text))
        change = rng.choice(["", "0", "-", ",", '"', "\n", "\0", "e999", "null"])
        rest = rng.choice(["", text[at + 1 :], text[at:]])
        (tmp_path / "file").write_text(text[:at] + change + rest)
        try:
            with warnings.catch_warnings(action="ignore"):
                outcomes.add(bool(commands.show_profile(tmp_path / "file")))
        except fw.FieldwrightError as error:
            outcomes.add(False)
            assert str(tmp_path / "file") in str(error)
    assert outcomes == {True, False}


def test_the_command(tmp_path):
    (tmp_path / "file").write_text(FILES["gprof"])
    first = json_of("profile", "import", tmp_path / "file")["functions"][0]
    assert (first["name"], first["share"], first["calls"]) == ("hot", 0.75, 12)
    assert "exists" in error_of("profile", "import", tmp_path / "file", "--out", tmp_path / "file")
