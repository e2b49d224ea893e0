"""What a folder's model is for. Its IRs tell: the config names the checkpoint's head, which an export may leave out."""

from collections.abc import Mapping

from transformers import PreTrainedConfig

from ovtorch.ir.errors import IRError
from ovtorch.nn.introspection import has_state
from ovtorch.nn.module import IRModule
from ovtorch.pretrained import encoders, generative
from ovtorch.pretrained.base import IRPreTrainedModel
from ovtorch.pretrained.layout import name_of


def model_class(config: PreTrainedConfig, networks: Mapping[str, IRModule]) -> type[IRPreTrainedModel]:
    kind = _kind(config, networks)
    names = kind.architectures.get(config.model_type, kind.__name__)
    names = [names] if isinstance(names, str) else names
    return kind.named(next((name for name in names if name in (config.architectures or ())), names[0]))


def _kind(config: PreTrainedConfig, networks: Mapping[str, IRModule]) -> type[IRPreTrainedModel]:
    network = networks["decoder" if "decoder" in networks else "model"]
    inputs, outputs = (
        [name_of(spec) for spec in network.inputs],
        {name_of(spec): spec.shape or () for spec in network.outputs},
    )
    logits = outputs.get("logits", ())
    if "decoder" in networks:
        if logits:
            return generative.Whisper if config.model_type == "whisper" else generative.Seq2SeqLM
    elif "input_ids" in inputs and len(logits) == 3:
        if has_state(network) or any(name.startswith("past_key_values") for name in inputs):
            return generative.CausalLM
        if logits[-1] == config.num_labels:
            return encoders.TokenClassifier
        is_masked = config.model_type in encoders.MaskedLM.architectures and not getattr(config, "is_decoder", False)
        return encoders.MaskedLM if is_masked else generative.CausalLM
    elif len(logits) == 2 and {"input_ids", "pixel_values"}.intersection(inputs):
        return encoders.SequenceClassifier if "input_ids" in inputs else encoders.ImageClassifier
    elif outputs.keys() >= {"start_logits", "end_logits"}:
        return encoders.QuestionAnswerer
    elif not logits and outputs.keys() & {"last_hidden_state", "token_embeddings"}:
        return encoders.Embedder
    raise IRError(
        f"from_pretrained knows no kind of model with the inputs {inputs[:6]} and the outputs {list(outputs)[:6]}. "
        "Use ovtorch.load, which takes any IR."
    )
