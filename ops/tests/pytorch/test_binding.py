"""Emitted kernels as PyTorch ops, under the host model. `.ci/torch` runs this."""

import os
import runpy
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.testing import assert_close

FOLDER = tempfile.TemporaryDirectory()
HEAD = 32
ATTENTION = (
    "--op attention --dtype f16 --set causal=top-left "
    f"--shape q=1x4x64x{HEAD} --shape k=1x2x64x{HEAD} --shape v=1x2x64x{HEAD}"
)
NORM = "--op rms_norm --shape x=8x48 --shape weight=48 --set eps=0.25"


def emit(name: str, options: str) -> Path:
    project = Path(tempfile.mkdtemp(prefix="a project ", dir=FOLDER.name))
    command = ["tilepipe", "emit", "--name", name, "-o", str(project), *options.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return project


def load(project: Path) -> Any:
    return runpy.run_path(str(project / "torch_op.py"))["load"](host_model=True)


def setUpModule() -> None:
    # Inductor's cache does not notice that an op has changed.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{FOLDER.name}/inductor"
    torch.manual_seed(0)
    load(emit("attend", ATTENTION))
    load(emit("norm", NORM))


def tearDownModule() -> None:
    FOLDER.cleanup()


def heads(batch: int, count: int, length: int) -> Tensor:
    """Stored by token, as a model's projection leaves them, and with padded rows."""
    stored = torch.randn(batch, length, count, HEAD + 8, dtype=torch.float16)
    return stored.transpose(1, 2)[..., :HEAD]


def outputs_for(q: Tensor) -> tuple[Tensor, Tensor]:
    return q.new_zeros(q.shape), q.new_zeros(q.shape[:3], dtype=torch.float32)


def attend(q: Tensor, k: Tensor, v: Tensor, *scale: float) -> Tensor:
    out, lse = outputs_for(q)
    torch.ops.tilepipe.attend(q, k, v, out, lse, *scale)
    return out


def reference(q: Tensor, k: Tensor, v: Tensor, scale: float | None = None) -> Tensor:
    return functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), is_causal=True, scale=scale, enable_gqa=True
    )


def assert_near(found: Tensor, expected: Tensor) -> None:
    assert_close(found.double(), expected.double(), rtol=2e-3, atol=2e-3)


class Results(unittest.TestCase):
    def test_attention_matches_pytorch_on_strided_inputs_of_other_lengths(self) -> None:
        for batch, queries, keys in [
            (1, 64, 64),
            (2, 1, 5),
            (2, 37, 150),
            (1, 131, 70),
        ]:
            with self.subTest(batch=batch, queries=queries, keys=keys):
                q = heads(batch, 4, queries)
                k, v = heads(batch, 2, keys), heads(batch, 2, keys)
                assert_near(attend(q, k, v), reference(q, k, v))

    def test_a_scalar_is_given_at_launch_or_has_its_emitted_value(self) -> None:
        q, k = heads(1, 4, 9), heads(1, 2, 9)
        assert_near(attend(q, k, k, 0.5), reference(q, k, k, 0.5))
        x, weight, out = torch.randn(5, 48), torch.randn(48), torch.empty(5, 48)
        torch.ops.tilepipe.norm(x=x, weight=weight, out=out)
        assert_close(out, functional.rms_norm(x, [48], weight, 0.25))
        torch.ops.tilepipe.norm(x=x, weight=weight, out=out, eps=3.0)
        assert_close(out, functional.rms_norm(x, [48], weight, 3.0))

    def test_a_strided_output_keeps_its_gaps(self) -> None:
        both, weight = torch.randn(5, 100), torch.randn(48)
        expected = both.clone()
        expected[:, 50:98] = functional.rms_norm(both[:, :48], [48], weight, 0.25)
        torch.ops.tilepipe.norm(both[:, :48], weight, both[:, 50:98])
        assert_close(both, expected)

    def test_empty_tensors_pass(self) -> None:
        q, k = heads(0, 4, 9), heads(0, 2, 9)
        self.assertEqual(attend(q, k, k).shape, q.shape)


class Integration(unittest.TestCase):
    def test_the_schema_marks_the_outputs(self) -> None:
        arguments = torch.ops.tilepipe.attend.default._schema.arguments
        self.assertEqual(
            [argument.name + "!" * argument.is_write for argument in arguments],
            ["q", "k", "v", "out!", "lse!", "scale"],
        )

    def test_opcheck_passes(self) -> None:
        q, k, v = heads(2, 4, 5), heads(2, 2, 7), heads(2, 2, 7)
        torch.library.opcheck(torch.ops.tilepipe.attend, (q, k, v, *outputs_for(q)))
        tensors = (torch.randn(3, 48), torch.randn(48), torch.zeros(3, 48))
        torch.library.opcheck(torch.ops.tilepipe.norm, tensors, {"eps": 0.5})

    def test_both_ops_compile_into_one_graph_for_all_lengths(self) -> None:
        def layer(x: Tensor, weight: Tensor, kv: Tensor) -> Tensor:
            normed = torch.empty_like(x)
            torch.ops.tilepipe.norm(x, weight, normed)
            q = normed[:, :HEAD].half().expand(1, 4, -1, -1)
            return attend(q, kv, kv) * 2

        compiled = torch.compile(layer, fullgraph=True, dynamic=True)
        with torch._dynamo.config.patch(error_on_recompile=True):
            for length in [9, 21]:
                x, weight, kv = (
                    torch.randn(length, 48),
                    torch.randn(48),
                    heads(1, 2, 11),
                )
                normed = functional.rms_norm(x, [48], weight, 0.25)
                q = normed[:, :HEAD].half().expand(1, 4, -1, -1)
                assert_near(compiled(x, weight, kv) / 2, reference(q, kv, kv))

    def test_autograd_notices_that_an_output_has_changed(self) -> None:
        learned, out = torch.ones(2, 48, requires_grad=True), torch.ones(2, 48)
        loss = (learned * out).sum()
        torch.ops.tilepipe.norm(torch.randn(2, 48), torch.randn(48), out)
        self.assertRaisesRegex(RuntimeError, "inplace", loss.backward)

    def test_a_name_is_loaded_once(self) -> None:
        self.assertIs(load(emit("norm", NORM)), torch.ops.tilepipe.norm)
        other = emit("norm", NORM + " --dtype f16")
        self.assertRaisesRegex(RuntimeError, "norm is loaded already", load, other)

    def test_a_built_library_needs_no_loader(self) -> None:
        library = runpy.run_path(str(emit("norm", NORM) / "torch_op.py"))["build"]
        script = (
            "import sys, torch; torch.ops.load_library(sys.argv[1]); x = torch.ones(1, 48); "
            "out = x * 0; torch.ops.tilepipe.norm(x, x[0] * 6, out, 3); print(out.max().item())"
        )
        command = [sys.executable, "-c", script, str(library(host_model=True))]
        self.assertAlmostEqual(float(subprocess.check_output(command)), 3, places=5)


class Errors(unittest.TestCase):
    def test_a_wrong_argument_is_named(self) -> None:
        wrongs: list[tuple[str, Callable[[Tensor], Tensor], str]] = [
            ("k", Tensor.float, "the element type of `k` is f32, but must be f16"),
            ("lse", Tensor.double, "`lse` holds double"),
            ("q", lambda q: q[0], "the rank of `q` is 3, but must be equal to 4"),
            ("q", lambda q: q[(None,) * 6], "the rank of `q` is 10"),
            (
                "q",
                lambda q: q[..., :24],
                "axis 3 of `q` is 24, but must be equal to 32",
            ),
            ("v", lambda v: v[:, :, :3], "axis 2 of `v` is 3, but must be equal to 7"),
            (
                "k",
                lambda k: k.mT.contiguous().mT,
                "the stride of the last axis of `k` is 7",
            ),
        ]
        for device in ["cpu", "meta"]:
            q, k = heads(1, 4, 5).to(device), heads(1, 2, 7).to(device)
            good = dict(zip(["q", "k", "v", "out", "lse"], [q, k, k, *outputs_for(q)]))
            torch.ops.tilepipe.attend(**good)
            for name, spoil, words in wrongs:
                with self.subTest(device), self.assertRaisesRegex(RuntimeError, words):
                    torch.ops.tilepipe.attend(**{**good, name: spoil(good[name])})

    def test_an_output_that_cannot_be_written_is_refused(self) -> None:
        x, weight = torch.randn(6, 48), torch.randn(48)
        for out, words in [
            (x[:4], "`out` overlaps `x`"),
            (x[2:], "`out` overlaps `x`"),
            (torch.zeros(48).expand(4, 48), "`out` is broadcast"),
            (torch.zeros(4, 48, requires_grad=True), "`out` requires a gradient"),
            (torch.zeros(4, 48, device="meta"), "`out` is on meta, but `x` is on cpu"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(RuntimeError, words):
                torch.ops.tilepipe.norm(x[:4], weight, out)

    def test_a_fault_is_an_exception_and_leaves_the_output(self) -> None:
        for name, old, new, words in [
            (
                "misplaced",
                "TPosition::VECIN",
                "TPosition::VECOUT",
                r"(?s)fault.*kernel\.asc:\d",
            ),
            ("crashing", "kernel.Process();", "__builtin_trap();", "ended by a signal"),
        ]:
            project = emit(name, "--op add --shape a=64 --shape b=64")
            source = project / "kernel.asc"
            source.write_text(source.read_text().replace(old, new))
            op, x, out = load(project), torch.ones(1, 64), torch.full((1, 64), 7.0)
            for _ in range(2):
                self.assertRaisesRegex(RuntimeError, words, op, x, x, out)
            assert_close(out, torch.full((1, 64), 7.0))

    def test_a_source_that_does_not_build_is_an_exception(self) -> None:
        project = emit("unbuilt", NORM)
        (project / "kernel.asc").write_text("#error no kernel here")
        self.assertRaisesRegex(RuntimeError, "no kernel here", load, project)


if __name__ == "__main__":
    unittest.main()
