"""The peers' side of pretrained.py: transformers, peft and onnxruntime. It takes ROW FOLDER."""

import io
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import onnxruntime
import peft
import timm
import torch
import transformers
from protocol import time_for
from torch.nn import functional

Iteration = Callable[[], None]


def language_model(folder: str, dtype: torch.dtype = torch.float32) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()


def decoding(folder: str, dtype: torch.dtype, past: int) -> Iteration:
    model = language_model(folder, dtype)
    with torch.inference_mode():
        cache = model(torch.randint(1000, (1, past)), logits_to_keep=1).past_key_values

    def run() -> None:
        with torch.inference_mode():
            model(torch.tensor([[0]]), past_key_values=cache).logits.argmax().item()
            cache.crop(past)

    return run


def inference(folder: str) -> Iteration:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    image, file = torch.randn(1, 3, 224, 224), io.BytesIO()
    torch.onnx.export(model, (image,), file, input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    return lambda: session.run(None, {"image": image.numpy()})


def tuning(model: Any, loss: Callable[[], torch.Tensor]) -> Iteration:
    adam = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-5, fused=True)

    def run() -> None:
        adam.zero_grad()
        torch.autograd.backward(loss())
        adam.step()

    return run


def text_task(row: str, folder: str) -> Iteration:
    words = ["the", "keeper", "climbed", "stairs", "at", "dusk,", "lighthouse"]
    texts = [
        " ".join(words[(i + j * j) % 7] for j in range(600 // (6 + i * 37 % 64))) for i in range(64)
    ]
    embeds = row.startswith("embed/")
    kind = transformers.AutoModel if embeds else transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    asked = [["who climbed the stairs?"] * 32] if row.startswith("rerank/") else []

    def run() -> None:
        with torch.inference_mode():
            for some in (texts[:32], texts[32:]):
                batch = tokenizer(*asked, some, padding=True, truncation=True, return_tensors="pt")
                outputs, mask = model(**batch)[0], batch["attention_mask"][..., None]
                if embeds:
                    functional.normalize((outputs * mask).sum(1) / mask.sum(1))

    return run


def make_row(row: str, folder: str) -> Iteration:
    if row.startswith(("embed/", "rerank/", "classify/")):
        return text_task(row, folder)
    if row.startswith("decode/"):
        dtype = torch.bfloat16 if row.startswith("decode/smol16") else torch.float32
        return decoding(folder, dtype, 900 if row.endswith("900") else 16)
    if row == "infer/resnet18":
        return inference(folder)
    if row == "tune/gpt2":
        config = peft.LoraConfig(r=8, target_modules=["c_attn"], fan_in_fan_out=True)
        tuned = peft.get_peft_model(language_model(folder), config).eval()
        ids = torch.randint(1000, (2, 64))
        return tuning(
            tuned, lambda: functional.cross_entropy(tuned(ids).logits.flatten(0, 1), ids.flatten())
        )
    model = transformers.AutoModel.from_pretrained(folder).eval()
    lengths = 8 + torch.arange(32) * 37 % 57
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    padded = torch.randint(1000, mask.shape)

    def loss() -> torch.Tensor:
        states: torch.Tensor = model(padded, attention_mask=mask).last_hidden_state
        return ((states * mask[..., None]).sum(1) / lengths[:, None]).square().mean()

    return tuning(model, loss)


def time_loading(folder: str) -> float:
    start = time.perf_counter()
    with torch.inference_mode():
        language_model(folder)(torch.arange(16)[None], logits_to_keep=1)
    return 1e6 * (time.perf_counter() - start)


def main() -> None:
    row, folder = sys.argv[1:]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    transformers.LlamaForCausalLM.register_for_auto_class()  # so that its import is not timed
    run = None if row == "load/smol" else make_row(row, folder)
    is_onnx = row == "infer/resnet18"
    print(
        f"onnxruntime {onnxruntime.__version__}" if is_onnx else f"PyTorch {torch.__version__}",
        flush=True,
    )
    for line in sys.stdin:
        seconds = float(line.split()[1])
        taken = statistics.median(time_for(run, seconds, 3)) if run else time_loading(folder)
        print(taken, flush=True)


main()
