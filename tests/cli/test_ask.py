import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from fovea.cli.conversation import read_conversation
from fovea.core.models.catalogue import starter
from tests import checkpoints as ref
from tests import documents

TINY = ref.checkpoint("smolvlm")
FIELDS = """text tokens logprobs prompt_tokens cached_tokens finish_reason first_token_seconds
tokens_per_second peak_memory_bytes decode_steps sources citations unsupported"""


def test_the_installed_command_matches_a_reference_from_inside_a_hostile_folder(tmp_path):
    case, folder = ref.cases("glm4v-9b")["image_first_turn"], ref.copy_of("glm4v-9b", tmp_path / "m")
    shutil.copytree(ref.REFERENCE / "glm4v-9b/media", tmp_path / "media")
    (tmp_path / "chat.json").write_text(json.dumps(case["messages"]))
    (folder / "tiktoken.py").write_text("raise SystemExit('code from a model folder was run')")
    flags = ["--detail", "full", "--dtype", "float32", "--temperature", "0", "--max-tokens", "8", "--json"]
    command = [
        Path(sys.executable).with_name("fovea"),
        "ask",
        "-m",
        ".",
        "--messages",
        "../chat.json",
        *flags,
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    reply = json.loads(done.stdout)
    assert (list(reply), done.stderr) == (FIELDS.split(), b"")
    assert (reply["tokens"], reply["prompt_tokens"]) == (case["tokens"], len(case["prompt_ids"]))
    assert reply["logprobs"] == pytest.approx(case["logprobs"], abs=ref.TOLERANCE)


def test_a_hub_id_is_downloaded_and_the_answer_streams(fovea, hub, tmp_path):
    hub.publish("maker/tiny", TINY)
    scan = documents.scan(tmp_path / "scan.pdf", 40)
    done = fovea("ask", "?", "-m", "maker/tiny", "-i", scan, "--pages", "3-4", "--bits", 8, "--max-tokens", 9)
    assert (done.code, bool(done.out.strip())) == (0, True)
    assert "Downloading maker/tiny" in done.err
    assert "cut off" in done.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask"], "nothing to ask"),
        (["ask", "Hi"], "no model on this computer"),
        (["ask", "Hi", "-m", "/no/such/model"], "/no/such/model does not exist"),
        (["ask", "Hi", "-m", "maker/absent"], "maker/absent could not be downloaded"),
        (["ask", "Hi", "-m", ref.DATA], "no config.json"),
        (["ask", "-m", TINY, "-i", ref.DATA / "intake/half.jpg"], "“half.jpg” is damaged"),
        (["ask", "-m", TINY, "-i", ref.DATA / "intake/scan.pdf", "--pages", "9"], "no page 9"),
        (["ask", "-m", ref.checkpoint("chatglm"), "-i", "long.pdf"], "is a scan with no text"),
        (["ask", "-m", TINY, "-i", "locked.pdf"], "needs a password. Give it with --password"),
        (["ask", "-m", ref.checkpoint("chatglm"), "-i", ref.DATA / "intake/grey.png"], "text-only model"),
        (["ask", "9" * 3000, "-m", TINY], "holds 2,048 tokens"),
        (["ask", "--messages", "long.pdf"], "long.pdf is not"),
        (["ask", "--messages", "typo.json"], "unknown field `image`"),
        (["preview", "long.pdf", "--out", "long.pdf"], "would be overwritten"),
        (["preview", "long.pdf", "--out", "no/folder.png"], "cannot be written"),
        (["ask", "Hi", "-m", "~nobody-here"], "does not exist"),
        (["preview", "long.pdf", "--out", "x" * 300], "name too long"),
        ([], "no display"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(arguments, cause, fovea, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fovea.cli.window.has_display", lambda: False)
    documents.scan(tmp_path / "long.pdf", 11)
    documents.text_pdf(tmp_path / "locked.pdf", "x", password="owl")
    (tmp_path / "typo.json").write_text('[{"role": "user", "image": "a.png"}]')
    done = fovea(*arguments)
    assert (done.code, done.out, done.err.count("\n")) == (1, "", 1)
    assert cause in done.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_messages_however_they_were_saved(encoding, tmp_path):
    text = json.dumps([{"role": "User", "content": "café", "images": None}], ensure_ascii=False, indent=1)
    (tmp_path / "chat.json").write_text(text, encoding=encoding, newline="\r\n")
    assert read_conversation(tmp_path / "chat.json") == [("user", "café", [])]


def test_preview_alone_and_as_a_model_gets_it(fovea, tmp_path):
    scan, out = documents.scan(tmp_path / "a.tiff", 3), tmp_path / "out.png"
    for flags, size, said in (
        ([], (60, 80), "60 × 80\n"),
        (["-m", ref.checkpoint("llava-1.5")], (56, 56), "seen at 56 × 56 · 16 tokens\n"),
    ):
        assert fovea("preview", scan, "--page", 2, "--out", out, *flags).out == said
        with Image.open(out) as image:
            assert (image.size, image.getpixel((9, 9))) == (size, documents.colour_of_page(2))


def test_without_a_display_the_sample_is_answered_in_the_terminal(fovea, hub, monkeypatch):
    hub.publish(starter().repo, TINY)
    monkeypatch.setattr("fovea.cli.window.has_display", lambda: False)
    done = fovea("open", "--or-demo")
    assert (done.code, "no display" in done.err, bool(done.out.strip())) == (0, True, True)


def test_the_windows_process_never_imports_the_models_libraries():
    code = "import sys, fovea.cli.main, fovea.ui.shell.application; print({'mlx', 'transformers'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_pictures_and_clips_in_several_turns_match_the_original(fovea, tmp_path, monkeypatch):
    case = ref.cases("megrez-omni")["two_images_two_clips"]
    monkeypatch.chdir(ref.REFERENCE / "megrez-omni")
    (tmp_path / "chat.json").write_text(json.dumps(case["messages"]))
    options = "--temperature", 0, "--max-tokens", 8, "--detail", "full", "--json"
    answer = json.loads(fovea("ask", "-m", "checkpoint", "--messages", tmp_path / "chat.json", *options).out)
    assert answer["logprobs"] == pytest.approx(case["logprobs"], abs=ref.TOLERANCE)


def test_a_second_command_goes_on_from_the_first_until_the_cache_is_cleared(fovea, tmp_path):
    def cached(*options):
        picture = documents.plain(tmp_path / "a.png")
        return json.loads(
            fovea("ask", "?", "-m", TINY, "-i", picture, "--max-tokens", 1, "--json", *options).out
        )["cached_tokens"]

    assert (cached(), cached() > 20, cached("--no-cache")) == (0, True, 0)
    assert "Freed" in fovea("cache", "--clear").out
    assert fovea("cache").out.startswith("0 KB")


def test_the_windows_imports_read_no_source_files():
    code = "import linecache, fovea.ui.shell.application; print(*linecache.cache)"
    read = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "main_window.py" not in read


def test_the_window_waits_for_no_heavy_library():
    code = "import sys, fovea.cli.main, fovea.ui.shell.application; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {
        "numpy",
        "httpx2",
        "huggingface_hub",
        "markdown_it",
        "mlx",
        "pypdfium2",
        "transformers",
    } & set(loaded)


def test_preview_prints_a_pages_text_with_its_form_values(fovea, tmp_path):
    form = ref.DATA / "intake-2/hybrid-form.pdf"
    text = "Text of hybrid-form.pdf:\nBox 1\n\nBox 2\n\nForm fields:\nBox 1: HOLT 4471\nBox 2: USD 9,205\n"
    assert fovea("preview", form, "--text").out == text
    both = fovea("preview", form, "--text", "--out", tmp_path / "a.png")
    assert (both.out, both.err, (tmp_path / "a.png").exists()) == (text, "1000 × 800\n", True)
    assert fovea("preview", form).code == 2


def test_what_is_left_out_of_a_file_is_said(fovea, tmp_path, monkeypatch, capsys):
    (tmp_path / "a.pdf").write_bytes(documents.scrambled_pdf())
    done = fovea("preview", tmp_path / "a.pdf", "--text")
    assert (done.out, "No text goes to the model" in done.err) == ("", True)


def test_a_schema_gives_only_json_and_a_cut_answer_is_an_error(fovea, tmp_path):
    schema = {"properties": {"paid": {"type": "boolean"}}, "required": ["paid"]}
    wrapped = {"type": "json_schema", "json_schema": {"name": "bill", "schema": schema}}
    (tmp_path / "s.json").write_text(json.dumps(wrapped), "utf-16")
    ask = "ask", "-m", TINY, "Paid?", "--schema", tmp_path / "s.json"
    assert json.loads(fovea(*ask).out)["paid"] in (True, False)
    cut = fovea(*ask, "--max-tokens", 2)
    assert cut.code == 1 and "not whole" in cut.err


@pytest.mark.parametrize(
    ("text", "named"), [('{"not": {}}', '"not" is not supported'), ("{,}", "not valid JSON")]
)
def test_a_bad_schema_is_refused_before_a_model_is_looked_for(text, named, fovea, tmp_path):
    (tmp_path / "s.json").write_text(text)
    refused = fovea("ask", "-m", "nobody/nothing", "Hi", "--schema", tmp_path / "s.json")
    assert refused.code == 1 and named in " ".join(refused.err.split())


def test_an_example_answer_is_not_taken_for_a_schema(fovea, tmp_path):
    (tmp_path / "s.json").write_text('{"shop": "string", "total": "number"}')
    refused = fovea("ask", "-m", "nobody/nothing", "Hi", "--schema", tmp_path / "s.json")
    assert refused.code == 1 and "any JSON would fit" in refused.err
