"""Convert a sentence-transformers model for the tuned engine.

Run as a process of its own (arguments: model, folder), so that the embedder never holds torch's memory.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ctranslate2.converters import TransformersConverter
from transformers import BertConfig, BertModel

from sembus_core.errors import Unavailable
from sembus_embedder.engines.reference import load_model, prompts_of
from sembus_embedder.engines.store import EXPLAINED, MANIFEST, Converted, Unsupported
from sembus_embedder.engines.tuned import TunedEngine
from sembus_embedder.windows import unit

_SAMPLES = [
    "The parcel arrived two days late, and the box was damaged.",
    "Could you reset my password?",
    "Rain is expected in the North on Tuesday.",
    "We measured the pressure at three points along the pipe.",
    "thanks",
    "The committee will vote on the budget next month, after the audit.",
]
_POSITIONS = "embeddings.position_embeddings.weight"
_LEAST_COSINE = 0.98
# Without VNNI a CPU adds pairs of 8-bit products in 16 bits, which overflows with weights up to 127.
_LARGEST_WEIGHT = 100


class _Converter(TransformersConverter):  # type: ignore[misc]
    def _load(self) -> Any:
        spec = super()._load()
        for layer in spec.encoder.layer:
            for linear in (*layer.self_attention.linear, layer.ffn.linear_0, layer.ffn.linear_1):
                weight = linear.weight.detach().numpy()
                scale = _LARGEST_WEIGHT / np.maximum(np.abs(weight).max(axis=1), 1e-12)
                linear.weight = np.rint(weight * scale[:, None]).astype(np.int8)
                linear.weight_scale = scale.astype(np.float32)
        return spec


def convert(source: str, folder: Path) -> None:
    model = load_model(source, "cpu")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".converting-", dir=folder.parent) as scratch:
        draft = Path(scratch, "converted")
        manifest = _describe(model)
        if isinstance(manifest, Converted):
            manifest = _write(model, manifest, Path(scratch, "weights"), draft)
        if isinstance(manifest, Unsupported):
            draft = Path(scratch, "unsupported")
            draft.mkdir()
        (draft / MANIFEST).write_text(manifest.model_dump_json())
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Else another embedder was faster, with the same result.
                raise


def _describe(model: Any) -> Converted | Unsupported:
    layers = [type(module).__name__ for module in model]
    if layers not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return Unsupported(reason=f"its modules are {', '.join(layers)}")
    config = model[0].auto_model.config
    positions = getattr(config, "position_embedding_type", "absolute")
    if config.model_type not in ("bert", "xlm-roberta") or positions != "absolute":
        return Unsupported(reason=f"it is no plain BERT but {config.model_type}")
    pooling = model[1].get_config_dict()["pooling_mode"]
    if pooling not in ("mean", "cls"):
        return Unsupported(reason=f"it pools by {pooling}")
    if model.truncate_dim:
        return Unsupported(reason=f"its vectors are cut to {model.truncate_dim} dimensions")
    if not model[1].include_prompt or not model.tokenizer.is_fast:
        return Unsupported(reason="it pools without its prompt, or needs a tokenizer of its own")
    return Converted(
        dimension=config.hidden_size, window=model.max_seq_length, pooling=pooling, prompts=prompts_of(model)
    )


def _write(model: Any, converted: Converted, weights: Path, draft: Path) -> Converted | Unsupported:
    expected = unit(model.encode(_SAMPLES, prompt=""))
    _centre_activations(model)
    _as_bert(model[0].auto_model).save_pretrained(weights)
    model.tokenizer.save_pretrained(weights)
    model.to("meta")  # frees the weights, which the converter loads again
    _Converter(str(weights)).convert(str(draft))
    model.tokenizer.backend_tokenizer.save(str(draft / "tokenizer.json"))

    engine = TunedEngine(draft, converted, "draft", workers=1)
    cosine = float(np.mean(np.sum(unit(engine.encode(engine.tokenize(_SAMPLES))) * expected, axis=1)))
    if not cosine >= _LEAST_COSINE:
        return Unsupported(reason=f"in 8 bits its vectors keep a cosine of only {cosine:.3f} to its own")
    return converted


def _as_bert(encoder: Any) -> Any:
    """XLM-RoBERTa is a BERT whose positions start after the padding token's."""
    if encoder.config.model_type == "bert":
        return encoder
    state = encoder.state_dict()
    positions = state[_POSITIONS][encoder.config.pad_token_id + 1 :]
    settings = encoder.config.to_diff_dict() | {"max_position_embeddings": len(positions)}
    del settings["model_type"]
    with torch.device("meta"):  # so that the weights are shared, and not copied
        bert = BertModel(BertConfig(**settings))
    bert.load_state_dict(state | {_POSITIONS: positions.clone()}, assign=True)
    return bert


def _centre_activations(model: Any) -> None:
    """Move each layer norm's mean output into the biases after it. In exact arithmetic nothing changes.

    A few of BERT's channels carry large constant offsets, which would take up most of the 8-bit range.
    """
    bert = model[0].auto_model
    # Each norm, the layers that read its output, and the layer whose output is added to it.
    sites = []
    norm = bert.embeddings.LayerNorm
    for layer in bert.encoder.layer:
        heads, attended = layer.attention.self, layer.attention.output
        sites.append((norm, [heads.query, heads.key, heads.value], attended.dense))
        sites.append((attended.LayerNorm, [layer.intermediate.dense], layer.output.dense))
        norm = layer.output.LayerNorm

    seen: dict[Any, list[Any]] = {norm: [] for norm, _, _ in sites}
    hooks = [norm.register_forward_hook(lambda norm, _, out: seen[norm].append(out[0])) for norm in seen]
    model.encode(_SAMPLES, batch_size=1)
    for hook in hooks:
        hook.remove()

    with torch.no_grad():
        for norm, readers, residual in sites:
            mean = torch.cat(seen[norm]).mean(dim=0)
            norm.bias -= mean
            residual.bias += mean
            for reader in readers:
                reader.bias += reader.weight @ mean


def main(source: str, folder: str) -> int:
    try:
        convert(source, Path(folder))
    except Unavailable as error:
        problem = str(error)
    except OSError as error:
        problem = f"The converted model could not be saved ({error}); set XDG_CACHE_HOME to another folder."
    else:
        return 0
    print(problem, file=sys.stderr)
    return EXPLAINED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
