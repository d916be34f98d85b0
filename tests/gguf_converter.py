"""Convert a SmolLM2 or SmolLM3 checkpoint to an 8-bit GGUF file, which llama.cpp and Ollama load.

Usage: python tests/gguf_converter.py MODEL_DIRECTORY OUTPUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
from safetensors import safe_open

ARCHITECTURES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "llama-bpe")}
"""The GGUF architecture and the pre-tokenizer, by the checkpoint's `model_type`."""
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def convert_to_gguf(model_directory: Path, output_path: Path) -> None:
    config = json.loads((model_directory / "config.json").read_bytes())
    architecture, pre_tokenizer = ARCHITECTURES[config["model_type"]]
    writer = gguf.GGUFWriter(output_path, gguf.MODEL_ARCH_NAMES[architecture])
    _add_hyperparameters(writer, config)
    _add_tokenizer(writer, model_directory, pre_tokenizer)
    _add_tensors(writer, model_directory, config, gguf.get_tensor_name_map(architecture, config["num_hidden_layers"]))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_hyperparameters(writer, config):
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_tokenizer(writer, model_directory, pre_tokenizer):
    tokenizer = json.loads((model_directory / "tokenizer.json").read_bytes())
    tokens = {index: (token, gguf.TokenType.NORMAL) for token, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        token_type = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], token_type
    texts, token_types = zip(*(tokens[index] for index in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(token_types)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    writer.add_chat_template(gguf.SpecialVocab(model_directory).chat_template)


def _add_tensors(writer, model_directory, config, name_map):
    head_dimension = config["hidden_size"] // config["num_attention_heads"]
    for shard_path in sorted(model_directory.glob("*.safetensors")):
        with safe_open(shard_path, "pt") as shard:
            for name in shard.keys():  # noqa: SIM118 (a shard is not iterable)
                weights = shard.get_tensor(name).float().numpy()
                if name.endswith(("q_proj.weight", "k_proj.weight")):
                    # RoPE pairs row i of a head with row i + head_dimension / 2 in transformers, and i + 1 in llama.cpp.
                    halves = weights.reshape(-1, 2, head_dimension // 2, weights.shape[1])
                    weights = halves.swapaxes(1, 2).reshape(weights.shape)
                gguf_name = name_map.get_name(name, try_suffixes=[".weight"])
                if weights.ndim == 1:
                    writer.add_tensor(gguf_name, weights)
                else:
                    writer.add_tensor(gguf_name, gguf.quantize(weights, QUANTIZATION), raw_dtype=QUANTIZATION)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert_to_gguf(Path(sys.argv[1]), Path(sys.argv[2]))
