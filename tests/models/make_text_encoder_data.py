"""Writes data/text_encoders: a tiny random model of each family, and what transformers makes of it.

Each checkpoint has the heads of all tasks, and its config names no class. ModernBERT has one name
for all its heads, so that for spans gets a second folder. It needs torch and transformers.
"""

import json
import shutil
import sys
from pathlib import Path

import tokenizers
import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import models, pre_tokenizers, processors

sys.path.insert(0, str(Path(__file__).parents[1] / "real"))
from reference_tasks import best_span, long_text_tags

DATA = Path(__file__).with_name("data") / "text_encoders"
LENGTH = 24
LABELS = ["O", "B-A", "I-A", "B-B", "I-B"]
TEXTS = ["abc de f", "", "fed é, cab bad a.", "a [PAD] b", "face bead, dé cafe. " * 4]
QUESTION = "bad é"
SIZES = {"vocab_size": 20, "pad_token_id": 1, "id2label": dict(enumerate(LABELS))}
BERT = SIZES | {
    "hidden_size": 8,
    "num_attention_heads": 2,
    "intermediate_size": 6,
    "num_hidden_layers": 2,
    "max_position_embeddings": LENGTH,
}
ROBERTA = BERT | {"max_position_embeddings": LENGTH + 2, "type_vocab_size": 1}
BERT_DROPOUTS = ["hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"]
FAMILIES = {
    "bert": (BERT, BERT_DROPOUTS),
    "roberta": (ROBERTA, BERT_DROPOUTS),
    "xlm-roberta": (ROBERTA | {"num_hidden_layers": 1, "hidden_act": "relu"}, BERT_DROPOUTS),
    "distilbert": (
        SIZES
        | {
            "dim": 8,
            "n_heads": 2,
            "hidden_dim": 6,
            "n_layers": 2,
            "max_position_embeddings": LENGTH,
        },
        ["dropout", "attention_dropout", "seq_classif_dropout", "qa_dropout"],
    ),
    "mpnet": (BERT | {"max_position_embeddings": LENGTH + 2}, BERT_DROPOUTS[:2]),
    "modernbert": (
        BERT
        | dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2)
        | {"local_attention": 6, "classifier_pooling": "mean", "local_rope_theta": 10.0},
        ["embedding_dropout", "attention_dropout", "mlp_dropout", "classifier_dropout"],
    ),
}
HEADS = {
    "text": hf.AutoModelForSequenceClassification,
    "token": hf.AutoModelForTokenClassification,
    "span": hf.AutoModelForQuestionAnswering,
}


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def write_tokenizer(folder, has_types):
    letters = "abcdefé"
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", ",", ".", *letters, *("##" + c for c in letters)]
    tokenizer = tokenizers.Tokenizer(models.WordPiece({t: i for i, t in enumerate(tokens)}))
    tokenizer.add_special_tokens(tokens[:4])
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    write_json(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    names = ["input_ids", "attention_mask", *["token_type_ids"] * has_types]
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": names}
    settings |= {"pad_token": "[PAD]", "unk_token": "[UNK]", "model_max_length": LENGTH}
    write_json(folder / "tokenizer_config.json", settings)
    return hf.PreTrainedTokenizerFast.from_pretrained(folder)


def load(folder, head, **changes):
    if head == "span":
        folder = DATA / "modernbert-span" if folder.name == "modernbert" else folder
        changes["id2label"] = {0: "start", 1: "end"}
    return HEADS[head].from_pretrained(folder, attn_implementation="eager", **changes)


def logits(model, batch):
    result = model(**batch)
    if "logits" in result:
        return result.logits
    return torch.stack([result.start_logits, result.end_logits], -1)


def write_model(folder, family, settings):
    write_json(folder / "config.json", {"model_type": family} | settings)
    weights = {}
    for head, kind in HEADS.items():
        config = hf.AutoConfig.from_pretrained(folder)
        if head == "span":
            config.num_labels = 2
        for name, parameter in kind.from_config(config).named_parameters():
            is_gain = parameter.dim() == 1 and name.endswith("weight")
            scale = 0.1 if parameter.dim() == 1 else 0.5
            weights.setdefault(name, torch.randn(parameter.shape) * scale + is_gain)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    if family == "modernbert":
        weights |= {name: weights[name][:2] for name in ["classifier.weight", "classifier.bias"]}
        second = shutil.copytree(folder, DATA / "modernbert-span")
        save_file(weights, second / "model.safetensors", {"format": "pt"})


def in_bytes(text, span):
    return [len(text[:place].encode()) for place in span]


def write_family(family, settings, dropouts):
    folder = DATA / family
    folder.mkdir(parents=True)
    tokenizer = write_tokenizer(folder, family == "bert")
    write_model(folder, family, settings)
    options = {"padding": True, "truncation": True, "return_tensors": "pt"}
    singles = tokenizer(TEXTS, **options)
    pairs = tokenizer([QUESTION] * len(TEXTS), TEXTS, **options)
    short = tokenizer(["a", "b c"], ["d", "e f"], **options)
    is_token = short.attention_mask.bool()

    states = hf.AutoModel.from_pretrained(folder)(**singles).last_hidden_state
    mask = singles.attention_mask.unsqueeze(-1)
    tensors = {"embeddings": (states * mask).sum(1) / mask.sum(1)}
    tensors["singles"] = logits(load(folder, "text"), singles)
    tensors["pairs"] = logits(load(folder, "text"), pairs)
    results = {"dropouts": dropouts, "parameters": {}, "entities": {}}
    for head in HEADS:
        # Dropout is certain at 0 and at 1, so a row for each key shows where it applies.
        rows = []
        for certain in [None, *dropouts]:
            model = load(folder, head, **{key: float(key == certain) for key in dropouts}).train()
            output = logits(model, short)
            rows.append((output if head == "text" else output[is_token]).flatten())
            if certain is None:
                rows[0].square().sum().backward()
                gradients = sorted((name, p.grad.norm()) for name, p in model.named_parameters())
                tensors[f"{head}.gradients"] = torch.stack([norm for _, norm in gradients])
                results["parameters"][head] = [n for n, _ in gradients if ".layer" not in n]
        tensors[head] = torch.stack(rows)

    tagger = hf.pipeline("token-classification", load(folder, "token"), tokenizer=tokenizer)
    for strategy in ["none", "simple", "first", "average", "max"]:
        found = tagger(TEXTS[2], aggregation_strategy=strategy)
        results["entities"][strategy] = [
            [
                each.get("entity_group") or each["entity"],
                *in_bytes(TEXTS[2], (each["start"], each["end"])),
                round(float(each["score"]), 5),
            ]
            for each in found
        ]
    results["long_tags"] = "".join(
        str(label) for label in long_text_tags(tagger.model, tokenizer, TEXTS[4], LENGTH)
    )
    results["answers"] = []
    for context in [TEXTS[0], TEXTS[2], TEXTS[4]]:
        *span, score, no_answer = best_span(
            load(folder, "span"), tokenizer, QUESTION, context, window=LENGTH, overlap=5, longest=3
        )
        results["answers"].append([*in_bytes(context, span), round(score, 6), round(no_answer, 6)])
    save_file(
        {n: t.detach().contiguous() for n, t in tensors.items()}, DATA / f"{family}.safetensors"
    )
    write_json(DATA / f"{family}.json", results)


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.manual_seed(0)
    shutil.rmtree(DATA, ignore_errors=True)
    for name, (sizes, keys) in FAMILIES.items():
        write_family(name, sizes, keys)
    write_json(DATA / "inputs.json", {"texts": TEXTS, "question": QUESTION})
