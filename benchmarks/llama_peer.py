"""llama.cpp as a peer: the same weights, one copy of the prompt, and no sampling to do."""

import ctypes
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import llama_cpp as llama
import torch
from timing import time_call

from ctrlkit.toolkit import replacing

TYPES = gguf.GGMLQuantizationType
QUANTIZATIONS = {"Q4_K_M": llama.LLAMA_FTYPE_MOSTLY_Q4_K_M, "Q8_0": llama.LLAMA_FTYPE_MOSTLY_Q8_0}
_SILENT_LOGGER = llama.llama_log_callback(lambda *_: None)
llama.llama_log_set(_SILENT_LOGGER, None)


def export_gguf(model: Any, path: Path) -> None:
    """For timing only: there is no vocabulary, and the rotary dimensions keep transformers' order."""
    config = model.config
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        is_bfloat16 = weight.ndim == 2 and weight.dtype == torch.bfloat16
        data, quantization = (
            (weight.data.view(torch.uint8), TYPES.BF16) if is_bfloat16 else (weight.data.float(), TYPES.F32)
        )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), data.numpy(), raw_dtype=quantization)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize_gguf(source: Path, target: Path, quantization: str) -> None:
    params = llama.llama_model_quantize_default_params()
    params.ftype, params.nthread = QUANTIZATIONS[quantization], torch.get_num_threads()
    with replacing(target) as temporary:
        if llama.llama_model_quantize(bytes(source), bytes(temporary), ctypes.byref(params)):
            raise SystemExit("llama.cpp failed to quantize")


class Timing(NamedTuple):
    prefill_seconds: float
    decode_seconds: float


class Peer(NamedTuple):
    path: Path
    flash: bool
    cache_type: TYPES = TYPES.F16

    def __str__(self) -> str:
        return f"llama.cpp {self.path.stem}, flash attention {'on' if self.flash else 'off'}"

    def time_decoding(self, prompt: list[int], rows: int, tokens: int, repeats: int = 1) -> Timing:
        """Time the prefill of `prompt`, and `tokens` decoding steps of `rows` rows. Loading is not timed."""
        model = llama.llama_model_load_from_file(bytes(self.path), llama.llama_model_default_params())
        params = llama.llama_context_default_params()
        params.n_ctx = params.n_batch = len(prompt) + rows * tokens
        params.n_seq_max, params.kv_unified, params.flash_attn_type = rows, True, int(self.flash)
        params.type_k = params.type_v = self.cache_type
        params.n_threads = params.n_threads_batch = torch.get_num_threads()
        context, batch = llama.llama_init_from_model(model, params), llama.llama_batch_init(len(prompt), 0, 1)
        memory = llama.llama_get_memory(context)

        def decode_batch(entries: list[tuple[int, int, int]], *, logits: bool) -> None:
            batch.n_tokens = len(entries)
            for index, (token, position, row) in enumerate(entries):
                batch.token[index], batch.pos[index], batch.logits[index] = token, position, logits
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, row
            if llama.llama_decode(context, batch):
                raise SystemExit("llama.cpp failed to decode")

        def decode_rows() -> None:
            llama.llama_memory_seq_rm(memory, -1, len(prompt) - 1, -1)
            for step in range(tokens):
                token_ids = (prompt[(row + step) % len(prompt)] for row in range(rows))
                decode_batch([(token, len(prompt) - 1 + step, row) for row, token in enumerate(token_ids)], logits=True)

        decode_batch([(prompt[0], 0, 0)], logits=True)  # This brings the weights into memory.
        llama.llama_memory_seq_rm(memory, -1, -1, -1)
        prefill_seconds, _ = time_call(
            lambda: decode_batch([(token, at, 0) for at, token in enumerate(prompt[:-1])], logits=False)
        )
        for row in range(1, rows):
            llama.llama_memory_seq_cp(memory, 0, row, -1, -1)
        decode_seconds = min(time_call(decode_rows)[0] for _ in range(repeats))
        llama.llama_batch_free(batch)
        llama.llama_free(context)
        llama.llama_model_free(model)
        return Timing(prefill_seconds, decode_seconds)
