"""Decoders in the form that Optimum exports for generation, where the KV cache is state inside the graph.

The inputs are input_ids, attention_mask (over past and new tokens), position_ids and beam_idx; the output is logits.
"""

import torch

from tests import pretrained, zoo
from tests.conversion import cached_ir, convert, with_forward

DECODERS = {"llama": (zoo, zoo.ARCHITECTURES), "smollm2": (pretrained, pretrained.MODELS)}


def original(name="llama"):
    """The transformers model, with its usual keyword interface."""
    return DECODERS[name][0].stock(name)


def ir_path(name="llama"):
    return cached_ir(f"{name}-stateful", DECODERS[name][1][name], lambda: convert_stateful(original(name)))


def steps(batch=3, lengths=(6, 1, 1, 2)):
    """The inputs of successive calls: a prompt, padded on the left, and then further tokens.

    At the unpadded positions, their joined logits are those of one call of the original on the joined inputs.
    """
    mask = (torch.arange(sum(lengths)) >= torch.arange(batch)[:, None]).long()
    tokens = torch.randint(3, zoo.VOCABULARY, mask.shape, generator=torch.Generator().manual_seed(0)) * mask
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    beams = torch.arange(batch, dtype=torch.int32)
    ends = torch.tensor(lengths).cumsum(0).tolist()
    return [
        (tokens[:, start:end], mask[:, :end], positions[:, start:end], beams)
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def convert_stateful(decoder):
    """A stateful ov.Model of a Llama-like causal language model."""
    import openvino as ov
    import openvino.opset13 as ops
    from openvino.passes import MakeStateful, Manager

    config = decoder.config
    caches = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    cache_names = {f"past_key_values.{cache}": f"present.{cache}" for cache in caches}
    heads, width = config.num_key_value_heads, config.head_dim
    model = _convert_with_cache(decoder, cache_names, heads, width)

    beam_idx = ops.parameter([-1], ov.Type.i32, name="beam_idx")
    beam_idx.output(0).set_names({"beam_idx"})
    model.add_parameters([beam_idx])
    for name in cache_names:
        past = model.input(name)
        readers = past.get_target_inputs()
        reordered = ops.gather(past, beam_idx, 0)
        for reader in readers:
            reader.replace_source_output(reordered.output(0))
    model.validate_nodes_and_infer_types()

    passes = Manager()
    passes.register_pass(MakeStateful(cache_names))
    passes.run_passes(model)

    batch = ops.gather(ops.shape_of(model.input("input_ids")), [0], 0)
    for node in model.get_ops():
        if node.get_type_name() == "ReadValue":
            shape = ops.concat([batch, *(ops.constant([size], ov.Type.i64) for size in (heads, 0, width))], 0)
            node.set_arguments([ops.broadcast(ops.constant(0, ov.Type.f32), shape)])
    model.validate_nodes_and_infer_types()
    return model


def _convert_with_cache(decoder, cache_names, heads, width):
    """The decoder with each cached tensor as an input and an output."""
    from transformers import DynamicCache

    stock_forward = type(decoder).forward

    def forward(self, input_ids, attention_mask, position_ids, *past):
        cache = DynamicCache(config=self.config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        # Optimum adds a finite mask: with a boolean one, the runtime gives NaN for padding on the left.
        places = torch.arange(attention_mask.shape[1])
        visible = (places <= places[past[0].shape[2] :, None]) & attention_mask[:, None, None].bool()
        mask = torch.where(visible, 0.0, torch.finfo(torch.float16).min)
        logits = stock_forward(self, input_ids, mask, position_ids, cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    shapes = zoo.TEXT | {"position_ids": [-1, -1]} | {name: [-1, heads, -1, width] for name in cache_names}
    examples = [*steps(batch=2, lengths=(5, 7))[1][:3], *(torch.zeros(2, heads, 5, width) for _ in cache_names)]
    arguments = [name.replace(".", "_") for name in shapes]
    return convert(with_forward(decoder, arguments, forward), examples, shapes, ["logits", *cache_names.values()])
