"""Downloads a small Llama-style model from Hugging Face, and writes it as a GGUF file for llama-server.

Usage: to_gguf.py REPOSITORY SHA256 OUT

llama.cpp's own converter needs torch, and conda-forge does not ship it. This one knows only what SmolLM2 uses: one
file of BF16 weights, whose digest must be SHA256, and a byte-level BPE tokenizer. Matrices are stored as Q8_0.
"""

import hashlib
import json
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gguf.constants import MODEL_ARCH, GGMLQuantizationType, LlamaFileType, TokenType
from gguf.gguf_writer import GGUFWriter
from gguf.quants import quantize
from gguf.tensor_mapping import get_tensor_name_map
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def tensors(safetensors: bytes) -> Iterator[tuple[str, Tensor]]:
    """The format is a header's length, that header in JSON, and the data."""
    (length,) = struct.unpack_from("<Q", safetensors)
    header: Json = json.loads(safetensors[8 : 8 + length])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        halves = np.frombuffer(safetensors, dtype="<u2", count=(end - start) // 2, offset=8 + length + start)
        # A BF16 number is the upper half of the float that it stands for.
        yield name, np.left_shift(halves, 16, dtype=np.uint32).view(np.float32).reshape(entry["shape"])


def interleaved(matrix: Tensor, heads: int) -> Tensor:
    """Transformers rotates a head's row i with row i + half; llama.cpp rotates neighbours."""
    size = len(matrix) // heads
    rows = [head * size + pair + side for head in range(heads) for pair in range(size // 2) for side in (0, size // 2)]
    return matrix[rows]


def add_shape(out: GGUFWriter, config: Json) -> None:
    out.add_file_type(LlamaFileType.MOSTLY_Q8_0)
    out.add_context_length(config["max_position_embeddings"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(out: GGUFWriter, tokenizer: Json, settings: Json) -> None:
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    added = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([TokenType.CONTROL if token in added else TokenType.NORMAL for token in tokens])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(ids[settings["bos_token"]])
    out.add_eos_token_id(ids[settings["eos_token"]])
    out.add_add_bos_token(False)
    out.add_chat_template(settings["chat_template"])


def add_weights(out: GGUFWriter, safetensors: bytes, config: Json) -> None:
    names = get_tensor_name_map(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors(safetensors):
        layer = name.removesuffix(".weight")
        heads = rotated.get(layer.rpartition(".")[2])
        kind = GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else GGMLQuantizationType.F32
        data = quantize(interleaved(tensor, heads) if heads else tensor, kind)
        out.add_tensor(f"{names[layer]}.weight", data, raw_dtype=kind)


def main(repository: str, digest: str, path: str) -> None:
    def fetch(name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(hf_hub_download(repository, name, cache_dir=folder)).read_bytes()

    weights = fetch("model.safetensors")
    if (found := hashlib.sha256(weights).hexdigest()) != digest:
        sys.exit(f"the weights of {repository} have the digest {found}, not {digest}: check them, then change the pin")
    config = json.loads(fetch("config.json"))
    out = GGUFWriter(path, "llama")
    add_shape(out, config)
    add_tokenizer(out, json.loads(fetch("tokenizer.json")), json.loads(fetch("tokenizer_config.json")))
    add_weights(out, weights, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
