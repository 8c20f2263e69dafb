"""Writes data/vision: tiny random models of images, and what transformers and timm make of them.

It needs torch, transformers, timm and pillow.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import timm
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

DATA = Path(__file__).with_name("data") / "vision"
PICTURE = Image.open(DATA.parent / "images/picture.png").convert("RGB")
TEXTS = ["A photo of the  cat", "", "thé, 2 hats!", "that cat " * 9]
LABELS = {"id2label": dict(enumerate(["ash", "birch", "cedar"]))}
LAYERS = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
TOWER = LAYERS | {"intermediate_size": 6}
PATCHES = {"image_size": 12, "patch_size": 4}
TEXT_TOWER = TOWER | {"max_position_embeddings": 16, "bos_token_id": 0, "eos_token_id": 1}
DROPOUTS = ["hidden_dropout_prob", "attention_probs_dropout_prob"]
CROPPING = {"size": {"shortest_edge": 19}, "crop_size": 16}
# The settings of each model, its image processor, and that processor's settings.
MODELS = {
    "vit": ({"model_type": "vit"} | TOWER | PATCHES, "ViT", {"size": 12}),
    "dinov2": ({"model_type": "dinov2"} | LAYERS | PATCHES, "Bit", CROPPING),
    "dinov2_swiglu": (
        {"model_type": "dinov2", "use_swiglu_ffn": True, "mlp_ratio": 2, "qkv_bias": False}
        | LAYERS
        | PATCHES,
        "Bit",
        CROPPING,
    ),
    "convnext": (
        {"model_type": "convnext", "num_stages": 2, "depths": [2, 1], "hidden_sizes": [4, 8]},
        "ConvNext",
        {"size": 24},
    ),
    "clip": (
        {"model_type": "clip", "projection_dim": 5, "vision_config": TOWER | PATCHES},
        "CLIP",
        {"size": 12, "crop_size": 12},
    ),
}
SMALL = {"layers": [2, 1, 1, 1], "channels": [4, 4, 4, 8]}
TIMM_MODELS = {
    "resnet18": SMALL,
    "ecaresnet26t": SMALL | {"stem_width": 4},
    "resnetblur50d": SMALL | {"stem_width": 4},
    "resnetrs50": SMALL | {"stem_width": 4},
    "seresnextaa101d_32x8d": {"layers": [1] * 4, "channels": [8] * 4, "stem_width": 4},
}
# Each is tried on the picture, on its transpose, and on a strip of it that is very tall.
PROCESSORS = [
    ("ViT", {"size": {"height": 5, "width": 9}, "resample": 1, "do_normalize": False}),
    ("DeiT", {"size": 9, "crop_size": 6, "image_mean": 0.25, "rescale_factor": 0.01}),
    ("CLIP", {"size": 5, "crop_size": {"height": 8, "width": 4}, "resample": 2}),
    ("Bit", {"size": 70, "crop_size": 5}),
    ("Bit", {"size": 7, "do_resize": False, "crop_size": 6}),
    ("ConvNext", {"size": 7, "crop_pct": 0.6}),
]
TIMM_TRANSFORMS = [
    {"input_size": [3, 6, 6], "crop_pct": 0.65},
    {"input_size": [3, 4, 7], "interpolation": "bilinear", "mean": [0.5], "std": [0.1]},
    {"input_size": [3, 6, 5], "crop_pct": 0.6, "crop_mode": "squash"},
    {"input_size": [3, 8, 8], "crop_pct": 1.5},
]
expected = {}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def random_weights(*models):
    """In f16, for smaller files."""
    weights = {}
    for model in models:
        for name, value in model.state_dict().items():
            if name.endswith("num_batches_tracked"):
                continue
            is_gain = value.dim() == 1 and name.endswith(("weight", "var", "lambda1", "parameter"))
            scale = value[0].numel() ** -0.5 if value.dim() > 1 else 0.1
            weights.setdefault(name, (torch.randn(value.shape) * scale + is_gain).half())
    return weights


def processor_of(kind, settings):
    return getattr(hf, f"{kind}ImageProcessorPil")(**settings)


def pixels_of(processor, image):
    return processor(image, return_tensors="pt").pixel_values[0]


def note_training(name, model, logits):
    """The logits in training mode, and the sorted norms of the parameters' gradients."""
    logits.square().sum().backward()
    expected[f"{name}.training"] = logits
    norms = [p.grad.norm() for p in model.parameters() if p.grad is not None]
    expected[f"{name}.gradients"] = torch.stack(norms).sort().values


def write_clip_tokenizer(folder):
    letters = [*"acefhopst,!2", *ByteLevel().pre_tokenize_str("é")[0][0][1:]]
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(c + "</w>" for c in letters)]
    merges = [("t", "h"), ("a", "t</w>"), ("th", "e</w>")]
    vocabulary = {token: i for i, token in enumerate([*tokens, *map("".join, merges)])}
    tokenizer = hf.CLIPTokenizer(vocabulary, merges)
    write_json(folder / "tokenizer.json", json.loads(tokenizer.backend_tokenizer.to_str()))
    return tokenizer


def write_model(name, config, kind, settings):
    folder = DATA / name
    is_clip = name == "clip"
    write_json(folder / "preprocessor_config.json", settings)
    if is_clip:
        tokenizer = write_clip_tokenizer(folder)
        config = config | {"text_config": TEXT_TOWER | {"vocab_size": len(tokenizer)}}
    write_json(folder / "config.json", config | LABELS)
    parsed = hf.AutoConfig.from_pretrained(folder)
    models = [hf.AutoModelForImageClassification.from_config(parsed)]
    if is_clip:
        models.append(hf.AutoModel.from_config(parsed))
    weights = random_weights(*models)
    if name == "vit":
        # Its tensors have other names in a folder than in a state dict.
        models[0].load_state_dict(weights)
        save_file(weights, DATA / "vit_state_dict.safetensors")
        models[0].half().save_pretrained(folder)
        write_json(folder / "config.json", config | LABELS)
    else:
        save_file(weights, folder / "model.safetensors", {"format": "pt"})

    def load(auto=hf.AutoModelForImageClassification, **changes):
        return auto.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager", **changes
        )

    pixels = pixels_of(processor_of(kind, settings), PICTURE)
    pair = torch.stack([pixels, pixels.flip(2)])
    expected[f"{name}.logits"] = load()(pair).logits
    bare = load(hf.AutoModel)
    output = bare.get_image_features(pair) if is_clip else bare(pair)
    is_vit = name == "vit"
    expected[f"{name}.features"] = (
        output.last_hidden_state[:, 0] if is_vit else output.pooler_output
    )
    body = bare.vision_model if is_clip else bare
    options = {"interpolate_pos_encoding": True} if is_vit or is_clip else {}
    expected[f"{name}.narrow_states"] = body(pair[..., :9], **options).last_hidden_state
    model = load().train()
    note_training(name, model, model(pair).logits)
    if "vit" in name or "dinov2" in name:
        # Dropout is certain at 1, which shows where it applies.
        for key in DROPOUTS:
            expected[f"{name}.{key}"] = load(**{key: 1.0}).train()(pair).logits
    if is_clip:
        batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=16, return_tensors="pt")
        output = bare(pixel_values=pair, **batch)
        expected["clip.ids"] = batch.input_ids
        expected["clip.texts"] = output.text_embeds
        expected["clip.similarities"] = output.logits_per_image


def timm_transform(settings):
    return timm.data.create_transform(**timm.data.resolve_data_config(settings))


def write_timm_model(name, arguments):
    data = {"input_size": [3, 37, 37], "crop_pct": 0.95}
    config = {"architecture": name, "num_classes": 3, "label_names": ["ash", "birch", "cedar"]}
    # Anti-aliasing by means needs even sizes.
    if "aa" in name:
        data["input_size"] = [3, 64, 64]
    write_json(
        DATA / name / "config.json", config | {"model_args": arguments, "pretrained_cfg": data}
    )
    model = timm.create_model(name, num_classes=3, **arguments).eval()
    weights = random_weights(model)
    save_file(weights, DATA / name / "model.safetensors")
    model.load_state_dict(weights, strict=False)
    pixels = timm_transform(data)(PICTURE)
    pair = torch.stack([pixels, pixels.flip(2)])
    expected[f"{name}.logits"] = model(pair)
    expected[f"{name}.features"] = model.forward_head(model.forward_features(pair), pre_logits=True)
    note_training(name, model.train(), model(pair))


def write_preprocessing():
    array = np.asarray(PICTURE)
    images = [PICTURE, Image.fromarray(array.transpose(1, 0, 2))]
    images.append(Image.fromarray(np.ascontiguousarray(array.reshape(-1, 2, 3)[:400])))
    for number, (kind, settings) in enumerate(PROCESSORS):
        processor = processor_of(kind, settings)
        expected[f"processor.{number}"] = torch.stack([pixels_of(processor, i) for i in images])
    for number, settings in enumerate(TIMM_TRANSFORMS):
        expected[f"transform.{number}"] = torch.stack([timm_transform(settings)(i) for i in images])


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.manual_seed(0)
    shutil.rmtree(DATA, ignore_errors=True)
    for model_name, description in MODELS.items():
        write_model(model_name, *description)
    for model_name, model_arguments in TIMM_MODELS.items():
        write_timm_model(model_name, model_arguments)
    write_preprocessing()
    tensors = {name: t.detach().contiguous() for name, t in expected.items()}
    save_file(tensors, DATA / "expected.safetensors")
    processors = [{"image_processor_type": f"{k}ImageProcessor"} | s for k, s in PROCESSORS]
    inputs = {"texts": TEXTS, "processors": processors, "transforms": TIMM_TRANSFORMS}
    write_json(DATA / "inputs.json", inputs)
