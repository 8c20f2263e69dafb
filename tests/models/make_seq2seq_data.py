"""Writes data/seq2seq: a tiny random model of each family, and what transformers makes of it.

It needs torch and transformers.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import decoders, models, pre_tokenizers, processors

DATA = Path(__file__).with_name("data") / "seq2seq"
LETTERS = "▁abcdefghijklmnopqré"
TEXTS = ["abc de f", "", "fed é cab bad a", "pig " * 9, "a"]
# With these, each model writes texts of several lengths.
SEEDS = {"t5": 7, "flan": 0, "mt5": 6, "bart": 2, "whisper": 4, "opt": 0}
SOURCE = [[4, 9, 5, 11, 1], [7, 6, 1, 0, 0]]
LABELS = [[5, 8, 1, -100], [12, 4, 4, 1]]
# Transformers' names for the options of each search.
SEARCHES = [
    {},
    {"num_beams": 3},
    {"num_beams": 4, "length_penalty": 2.0, "early_stopping": True, "no_repeat_ngram_size": 2},
    {"num_beams": 2, "length_penalty": 0.5, "early_stopping": "never", "min_new_tokens": 5},
    {"num_beams": 3, "repetition_penalty": 1.5},
    {"num_beams": 1, "no_repeat_ngram_size": 3, "min_new_tokens": 36, "max_new_tokens": 40},
]
TOKENS = {"vocab_size": 23, "pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}
# Only a width of 32 has blocks to quantize.
T5 = TOKENS | {"d_model": 8, "d_kv": 3, "num_heads": 2, "d_ff": 32, "num_layers": 2}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
GATED = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
GATED |= {"d_ff": 6, "num_decoder_layers": 1}
BART = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 6}
BART |= {"decoder_ffn_dim": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
BART_DROPOUTS = ["dropout", "attention_dropout", "activation_dropout"]
BART_DROPOUTS += ["encoder_layerdrop", "decoder_layerdrop"]
BART_SEARCH = {"num_beams": 2, "min_length": 4, "forced_bos_token_id": 2, "forced_eos_token_id": 1}

# A window of this Whisper lasts a second.
SPECIAL = "endoftext startoftranscript en de fr translate transcribe startofprev notimestamps"
WHISPER_TOKENS = [*LETTERS, *(f"<|{name}|>" for name in SPECIAL.split())]
END, START, EN, DE, FR, TRANSLATE, TRANSCRIBE, PREVIOUS, PLAIN = range(20, 29)
WHISPER = BART | {"vocab_size": PLAIN + 52, "num_mel_bins": 10, "max_source_positions": 50}
WHISPER |= {"max_target_positions": 24, "decoder_start_token_id": START}
WHISPER |= dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], END)
WHISPER_SEARCH = {
    "max_length": 24,
    "is_multilingual": True,
    "lang_to_id": {"<|en|>": EN, "<|de|>": DE, "<|fr|>": FR},
    "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
    "forced_decoder_ids": [[1, None], [2, TRANSCRIBE]],
    "no_timestamps_token_id": PLAIN,
    "prev_sot_token_id": PREVIOUS,
    "max_initial_timestamp_index": 5,
    "suppress_tokens": [3, *range(START, PLAIN)],
    "begin_suppress_tokens": [0, END],
}
# The last is too long for weft to keep its spectrogram.
RECORDINGS = [
    {"samples": 9000},
    {"samples": 16000, "return_timestamps": True, "language": "de", "task": "translate"},
    {"samples": 50001},
    {"samples": 40000, "num_beams": 3},
    {"samples": 40000, "prompt": "ab c", "language": "french"},
    {"samples": 340000},
]


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def write_tokenizer(folder, tokens, template):
    tokenizer = tokenizers.Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    tokenizer.add_special_tokens([token for token in tokens if token.startswith("<")])
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    if template:
        special = [("</s>", 1), ("<s>", 2)]
        tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=special)
    write_json(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    return tokenizer


def write_model(name, kind, config, generation, gains, *, in_halves=False):
    """`gains` scale the tokens' rows, so that texts end at various lengths and are not all
    timestamps. With `in_halves` the weights are f32, but would fit f16, as Whisper's own do."""
    torch.manual_seed(SEEDS[name])
    folder = DATA / name
    folder.mkdir(parents=True)
    write_json(folder / "config.json", config)
    tokens = {key: value for key, value in config.items() if key.endswith("token_id")}
    write_json(folder / "generation_config.json", tokens | generation)
    model = kind.from_config(hf.AutoConfig.from_pretrained(folder))
    shapes = {key: value.shape for key, value in model.named_parameters()}
    shapes |= {key: value.shape for key, value in model.named_buffers()}
    if not config.get("tie_word_embeddings", True):
        shapes["lm_head.weight"] = shapes["shared.weight"]
    weights = {}
    for key, shape in shapes.items():
        is_gain = len(shape) == 1 and key.endswith("weight")
        value = torch.randn(shape) * (0.1 if len(shape) == 1 else 0.5) + is_gain
        if key.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight")):
            value *= torch.tensor(gains)[:, None]
        weights[key] = value.half().float() if in_halves else value
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def training_results(kind, folder, dropouts, inputs):
    """Dropout is certain at 0 and at 1, so a row for each key shows where it applies."""
    rows, tensors = [], {}
    for certain in [None, *dropouts]:
        changes = {key: float(key == certain) for key in dropouts}
        model = kind.from_pretrained(folder, attn_implementation="eager", **changes)
        output = model.train().requires_grad_()(**inputs, labels=torch.tensor(LABELS))
        rows.append(output.logits[:, -1])
        if certain is None:
            output.loss.backward()
            gradients = sorted((key, p.grad.norm()) for key, p in model.named_parameters())
            tensors = {"loss": output.loss, "gradients": torch.stack([g for _, g in gradients])}
    return tensors | {"logits": torch.stack(rows)}


def write_results(name, tensors, results):
    tensors = {key: value.detach().contiguous() for key, value in tensors.items()}
    save_file(tensors, DATA / f"{name}.safetensors")
    write_json(DATA / f"{name}.json", results)


def before_end(ids):
    return ids[: ids.index(1)] if 1 in ids else ids


def write_text_to_text(name, config, dropouts, generation, template):
    kind = hf.AutoModelForSeq2SeqLM
    folder = write_model(name, kind, config, generation | {"max_length": 13}, [1, 2.5] + [1] * 21)
    tokenizer = write_tokenizer(folder, ["<pad>", "</s>", "<s>", *LETTERS], template)
    source = torch.tensor(SOURCE)
    inputs = {"input_ids": source, "attention_mask": source != 0}
    model = kind.from_pretrained(folder)
    searches = []
    for options in SEARCHES:
        sources = [torch.tensor([tokenizer.encode(text).ids]) for text in TEXTS]
        written = [before_end(model.generate(ids, **options)[0, 1:].tolist()) for ids in sources]
        searches.append({"options": options, "tokens": written})
    results = {"dropouts": dropouts, "texts": TEXTS, "searches": searches}
    write_results(name, training_results(kind, folder, dropouts, inputs), results)


def warble(count):
    """The tests compute the same signal."""
    t = np.arange(count) / 16000
    return (0.5 * np.sin(7 * t) * np.sin(9000 * t + 1500 * np.sin(5 * t))).astype(np.float32)


def transcribe(model, extractor, tokenizer, recording):
    options = dict(recording)
    samples = warble(options.pop("samples"))
    whole = {"truncation": False, "padding": "longest"} if len(samples) > 16000 else {}
    features = extractor(samples, sampling_rate=16000, return_tensors="pt", **whole).input_features
    if whole:
        options["return_timestamps"] = True
    if prompt := options.pop("prompt", None):
        options["prompt_ids"] = torch.tensor([PREVIOUS, *tokenizer.encode(" " + prompt).ids])
    segments = model.generate(features, return_segments=True, **options)["segments"][0]
    language = model.detect_language(features, num_segment_frames=100).item()
    return {
        "options": recording,
        "language": WHISPER_TOKENS[language][2:-2],
        "segments": [
            [round(float(s["start"]), 2), round(float(s["end"]), 2), s["tokens"].tolist()]
            for s in segments
        ],
    }


def write_whisper():
    kind = hf.AutoModelForSpeechSeq2Seq
    config = WHISPER | {"model_type": "whisper"}
    gains = [3] * START + [0.5] * (config["vocab_size"] - START)
    folder = write_model("whisper", kind, config, WHISPER_SEARCH, gains, in_halves=True)
    tokenizer = write_tokenizer(folder, WHISPER_TOKENS, None)
    write_json(folder / "preprocessor_config.json", {"feature_size": 10, "chunk_length": 1})
    extractor = hf.WhisperFeatureExtractor.from_pretrained(folder)
    clips = [warble(9000), warble(16000)]
    features = extractor(clips, sampling_rate=16000, return_tensors="pt").input_features
    tensors = training_results(kind, folder, BART_DROPOUTS, {"input_features": features})
    recordings = [
        transcribe(kind.from_pretrained(folder), extractor, tokenizer, each) for each in RECORDINGS
    ]
    results = {"dropouts": BART_DROPOUTS, "recordings": recordings}
    write_results("whisper", tensors | {"features": features}, results)


def write_opt():
    """For examples/own_architecture.cpp."""
    config = {"model_type": "opt", "vocab_size": 23, "hidden_size": 8, "ffn_dim": 6}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 64}
    config |= {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
    folder = write_model("opt", hf.AutoModelForCausalLM, config, {"min_new_tokens": 40}, [1] * 23)
    tokenizer = write_tokenizer(folder, ["<pad>", "</s>", "<s>", *LETTERS], "<s> $A")
    model = hf.AutoModelForCausalLM.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(TEXTS[0]).ids])
    texts = [
        tokenizer.decode(model.generate(ids, max_new_tokens=40, num_beams=beams)[0].tolist())
        for beams in [1, 3]
    ]
    write_json(DATA / "opt.json", {"prompt": TEXTS[0], "greedy": texts[0], "beams": texts[1]})


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    shutil.rmtree(DATA, ignore_errors=True)
    for name, family in {"t5": T5, "flan": T5 | GATED, "mt5": T5 | GATED}.items():
        config = family | {"model_type": "mt5" if name == "mt5" else "t5"}
        write_text_to_text(name, config, ["dropout_rate"], {}, "$A </s>")
    bart = BART | TOKENS | {"model_type": "bart", "max_position_embeddings": 48}
    bart |= {"bos_token_id": 2, "decoder_start_token_id": 1, "scale_embedding": True}
    write_text_to_text("bart", bart, BART_DROPOUTS, BART_SEARCH, "<s> $A </s>")
    write_whisper()
    write_opt()
