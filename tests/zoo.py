"""Small `transformers` architectures with seeded random weights, and their IRs.

    expected = zoo.original("bert")(*zoo.inputs("bert"))  # a tuple, in the IR's output order
    model = ovtorch.load(zoo.ir_path("bert"))

`python -m tests.zoo` fills the cache.
"""

import sys
from dataclasses import dataclass, field

import torch
from torch import nn

from tests.conversion import cached_ir, convert, positional

VOCABULARY = 99
LOGITS = ("logits",)
HIDDEN = ("last_hidden_state",)
POOLED = ("last_hidden_state", "pooler_output")


@dataclass(frozen=True)
class Architecture:
    model_class: str
    shapes: dict  # by input name, in order; -1 is the batch on the first axis and a length elsewhere
    outputs: tuple
    attention: str
    config: dict = field(default_factory=dict)


def image(size=32):
    return {"pixel_values": [-1, 3, size, size]}


TEXT = {"input_ids": [-1, -1], "attention_mask": [-1, -1]}
TYPED_TEXT = TEXT | {"token_type_ids": [-1, -1]}
TARGET = {"decoder_input_ids": [-1, -1]}

_BLOCKS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_ENCODER = _BLOCKS | _TOKENS | {"max_position_embeddings": 64}
_GROUPED = _ENCODER | {"num_key_value_heads": 2, "head_dim": 8}
_PATCHES = _BLOCKS | {"image_size": 32, "patch_size": 8}
_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 2], "num_labels": 5}
_SEQ2SEQ = _TOKENS | {"d_model": 32, "decoder_start_token_id": 1}
for _side in ("encoder", "decoder"):
    _SEQ2SEQ |= {f"{_side}_layers": 2, f"{_side}_attention_heads": 4, f"{_side}_ffn_dim": 48}

# fmt: off
ARCHITECTURES = {name: Architecture(*row) for name, row in {
    "bert": ("BertModel", TYPED_TEXT, POOLED, "sdpa", _ENCODER),
    "gpt2": ("GPT2LMHeadModel", TEXT, LOGITS, "eager",
             _TOKENS | {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64}),
    "llama": ("LlamaForCausalLM", TEXT, LOGITS, "sdpa", _GROUPED),
    "vit": ("ViTForImageClassification", image(), LOGITS, "sdpa", _PATCHES | {"num_labels": 5}),
    "resnet": ("ResNetForImageClassification", image(), LOGITS, "eager", _STAGES | {"embedding_size": 8}),
    "t5": ("T5ForConditionalGeneration", TEXT | TARGET, LOGITS, "eager",
           {"vocab_size": VOCABULARY, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}),
    "whisper": ("WhisperForConditionalGeneration", {"input_features": [-1, 10, 40]} | TARGET, LOGITS, "sdpa",
                _SEQ2SEQ | {"num_mel_bins": 10, "max_source_positions": 20, "max_target_positions": 64}),
    # Convolutional networks
    "convnext": ("ConvNextForImageClassification", image(), LOGITS, "eager", _STAGES | {"num_stages": 2}),
    "convnextv2": ("ConvNextV2ForImageClassification", image(), LOGITS, "eager", _STAGES | {"num_stages": 2}),
    "mobilenet_v2": ("MobileNetV2ForImageClassification", image(64), LOGITS, "eager",
                     {"depth_multiplier": 0.1, "expand_ratio": 2, "finegrained_output": False, "num_labels": 5}),
    "regnet": ("RegNetForImageClassification", image(), LOGITS, "eager",
               _STAGES | {"embedding_size": 8, "groups_width": 4}),
    # Vision transformers
    "swin": ("SwinForImageClassification", image(), LOGITS, "eager",
             {"image_size": 32, "patch_size": 2, "embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4],
              "window_size": 4, "mlp_ratio": 2, "num_labels": 5}),
    "dinov2": ("Dinov2Model", image(), POOLED, "eager", _PATCHES | {"mlp_ratio": 2}),
    "segformer": ("SegformerForSemanticSegmentation", image(), LOGITS, "eager",
                  _STAGES | {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "patch_sizes": [7, 3], "strides": [4, 2],
                             "num_attention_heads": [1, 2], "mlp_ratios": [2, 2], "decoder_hidden_size": 16}),
    "clip": ("CLIPModel", TEXT | image(), ("logits_per_image", "text_embeds", "image_embeds"), "sdpa",
             {"text_config": _ENCODER, "vision_config": _PATCHES, "projection_dim": 16}),
    # Text encoders
    "roberta": ("RobertaForSequenceClassification", TEXT, LOGITS, "eager", _ENCODER | {"num_labels": 3}),
    "distilbert": ("DistilBertForMaskedLM", TEXT, LOGITS, "sdpa",
                   _TOKENS | {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48, "max_position_embeddings": 64}),
    "albert": ("AlbertModel", TYPED_TEXT, POOLED, "eager", _ENCODER | {"embedding_size": 16}),
    "deberta_v2": ("DebertaV2Model", TEXT, HIDDEN, "eager",
                   _ENCODER | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8,
                               "norm_rel_ebd": "layer_norm", "share_att_key": True, "position_biased_input": False}),
    "mpnet": ("MPNetModel", TEXT, POOLED, "eager", _ENCODER),
    "modernbert": ("ModernBertModel", TEXT, HIDDEN, "sdpa",
                   _ENCODER | {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2}),
    # Decoders
    "qwen2": ("Qwen2ForCausalLM", TEXT, LOGITS, "eager", _GROUPED),
    "qwen3": ("Qwen3ForCausalLM", TEXT, LOGITS, "sdpa", _GROUPED),
    "gemma": ("GemmaForCausalLM", TEXT, LOGITS, "sdpa", _GROUPED),
    "gemma2": ("Gemma2ForCausalLM", TEXT, LOGITS, "eager",
               _GROUPED | {"sliding_window": 4, "query_pre_attn_scalar": 8}),
    "mistral": ("MistralForCausalLM", TEXT, LOGITS, "eager", _GROUPED | {"sliding_window": 4}),
    "phi": ("PhiForCausalLM", TEXT, LOGITS, "eager", _ENCODER),
    "gpt_neox": ("GPTNeoXForCausalLM", TEXT, LOGITS, "sdpa", _ENCODER),
    "opt": ("OPTForCausalLM", TEXT, LOGITS, "eager", _ENCODER | {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "bloom": ("BloomForCausalLM", TEXT, LOGITS, "eager", _TOKENS | {"hidden_size": 32, "n_layer": 2, "n_head": 4}),
    # Encoder-decoders and speech
    "bart": ("BartForConditionalGeneration", TEXT | TARGET, LOGITS, "sdpa", _SEQ2SEQ | {"max_position_embeddings": 64}),
    "marian": ("MarianMTModel", TEXT | TARGET, LOGITS, "eager",
               _SEQ2SEQ | {"max_position_embeddings": 64, "scale_embedding": True}),
    "wav2vec2": ("Wav2Vec2ForCTC", {"input_values": [-1, -1]}, LOGITS, "eager",
                 _BLOCKS | _TOKENS | {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3],
                                      "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2,
                                      "mask_time_prob": 0.0}),
}.items()}
# fmt: on


def stock(name):
    """A fresh copy of the transformers model, in eval mode and with its usual keyword interface."""
    import transformers

    architecture = ARCHITECTURES[name]
    model_class = getattr(transformers, architecture.model_class)
    config = model_class.config_class(**architecture.config, attn_implementation=architecture.attention)
    _turn_off_dropout(config)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = model_class(config).eval()
        _randomize_parameters(model)
        _fit_batchnorm(model, architecture.shapes)
    return model


def original(name):
    """`stock(name)`, called by position in the IR's input order. It returns a tuple in the IR's output order."""
    return positional(stock(name), ARCHITECTURES[name].shapes, ARCHITECTURES[name].outputs)


def ir_path(name):
    """The uncompressed IR, with dynamic batch size and sequence lengths. It is shared: don't write to it."""
    architecture = ARCHITECTURES[name]
    shapes, outputs = architecture.shapes, architecture.outputs
    return cached_ir(name, architecture, lambda: convert(original(name), traced_inputs(shapes), shapes, outputs))


def inputs(name, batch=3, length=11):
    """Seeded inputs in the IR's order, at other sizes than the traced ones. All text rows but the first are padded."""
    return make_inputs(ARCHITECTURES[name].shapes, batch, length)


def traced_inputs(shapes):
    return make_inputs(shapes, batch=2, length=7)


def make_inputs(shapes, batch, length, vocabulary=VOCABULARY):
    generator = torch.Generator().manual_seed(batch * 1000 + length)
    lengths = (length - 2 * torch.arange(batch)).clamp(min=1)
    mask = (torch.arange(length) < lengths[:, None]).long()

    def make(name, shape):
        match name:
            case "input_ids":
                return torch.randint(3, vocabulary, (batch, length), generator=generator) * mask
            case "attention_mask":
                return mask
            case "token_type_ids":
                return (torch.arange(length) >= length // 2) * mask
            case "decoder_input_ids":
                return torch.randint(3, vocabulary, (batch, max(length - 2, 1)), generator=generator)
            case "input_values":
                return torch.randn(batch, 20 * length, generator=generator)
        return torch.randn(batch, *shape[1:], generator=generator)

    return tuple(make(name, shape) for name, shape in shapes.items())


def _turn_off_dropout(config):
    for key, value in config.to_dict().items():
        if "drop" in key and isinstance(value, float):
            setattr(config, key, 0.0)
    for key in config.sub_configs:
        _turn_off_dropout(getattr(config, key))


def _randomize_parameters(model):
    """The converter drops zero biases and unit scales, and the stock 0.02 weights would make attention uniform."""
    for parameter in model.parameters():
        if parameter.requires_grad and parameter.ndim > 1:
            parameter.normal_(std=max(parameter[0].numel(), 4) ** -0.5)
        elif parameter.requires_grad:
            parameter.add_(0.1 * torch.randn_like(parameter))


def _fit_batchnorm(model, shapes):
    """Statistics of real activations, so that the input still matters at the end of a deep network."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.train().momentum = 1.0
    model(*make_inputs(shapes, batch=8, length=1))
    for norm in norms:
        norm.eval().momentum = 0.1
        norm.running_mean.add_(0.1 * torch.randn_like(norm.running_mean))
        norm.running_var.add_(0.1 + 0.2 * torch.rand_like(norm.running_var))


if __name__ == "__main__":
    for _name in sys.argv[1:] or ARCHITECTURES:
        print(ir_path(_name))
