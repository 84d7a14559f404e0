"""Models of transformers' Llama, Qwen2 and Qwen3, to hold ours to."""

import torch

from webtext.corpus.tokenizer import find_tokenizer

SHAPE = {
    "vocab_size": 257,
    "hidden_size": 48,
    "intermediate_size": 70,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 96,
    "bos_token_id": 256,
    "eos_token_id": 256,
}


def save_twin(folder, kind="llama", **config):
    """Return a small model over bytes, with no parameter left at 0 or 1, and save it."""
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SHAPE | config)).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes(find_tokenizer("bytes"))
    return model.requires_grad_(False)


def in_float64(model):
    """transformers rounds the input of its RMSNorm to float32 even in a float64 model. Leave that rounding out."""
    for module in model.double().modules():
        if type(module).__name__.endswith(("RMSNorm", "T5LayerNorm")):
            module.forward = lambda x, norm=module: (
                norm.weight * x * (x.square().mean(-1, keepdim=True) + norm.variance_epsilon).rsqrt()
            )
    return model


def their_model(folder):
    from transformers import AutoModelForCausalLM

    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, dtype=torch.float32)
    assert not any(report.values())
    return model.requires_grad_(False)


def their_tokens(model, prompt, count):
    ids = torch.tensor([prompt])
    written = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False)
    return written[0, len(prompt) :].tolist()
