"""Writes data/: tiny random models and tokenizers, and what Hugging Face's libraries make of them.

It needs torch, transformers, tokenizers, sentence-transformers and pillow.
"""

import io
import itertools
import json
import shutil
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers as hf
from PIL import Image, ImageOps, PngImagePlugin
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

DATA = Path(__file__).with_name("data")
TEXTS = [
    "",
    " ",
    "The weaver's loom doesn't stop: it'll pass the weft over the warp, 12345 times!",
    "  two  spaces,\ttabs\r\nand lines \n\n  ",
    "Café naïve ÅNGSTRÖM İstanbul ΣΟΦΟΣ ﬁne ½ e\u0323\u0301 e\u0301\u0323 각",
    "织布机 and 🧵👩‍🏭, a\x00b\ufffdc\u200bd\u180ee\x85f\xa0g ٣٤",
    "a_b-c...d?! $5+x^2 <ab><abc><a>b <abcd> [CLS]x[SEP] <end>x <s>y",
    "the  <left>  the <right>  the word swords word_ (word) LOUD loud",
    "w" * 101 + " " + "w" * 100,
]
PROMPT = [5, 72, 101, 9, 33, 250, 17, 64, 3, 120, 88]
expected = {}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def patched(folder, patches, scratch):
    """A copy of a model, with members of its JSON files replaced."""
    copy = shutil.copytree(DATA / folder, Path(scratch, "model"))
    for name, patch in patches.items():
        path = copy / name
        merges = path.exists() and isinstance(patch, dict)
        write_json(path, json.loads(path.read_text()) | patch if merges else patch)
    return str(copy)


def trained(model, trainer, **stages):
    tokenizer = tokenizers.Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    runs = ["\n" * 8, " " * 8, "a" * 8]
    tokenizer.train_from_iterator([*TEXTS[2:5], TEXTS[7], *runs * 9], trainer)
    return json.loads(tokenizer.to_str())


def base_tokenizers():
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    gpt2 = trained(
        models.BPE(),
        trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet, special_tokens=["<end>"]),
        pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoder=decoders.ByteLevel(),
    )
    gpt2["model"]["merges"] = [" ".join(pair) for pair in gpt2["model"]["merges"]]
    del gpt2["model"]["type"]
    bert = trained(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(
            vocab_size=150, special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        ),
        normalizer=normalizers.BertNormalizer(),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        post_processor=processors.TemplateProcessing(
            "[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
        ),
        decoder=decoders.WordPiece(),
    )
    llama = trained(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        trainers.BpeTrainer(vocab_size=140, special_tokens=["<unk>", "<s>"]),
        pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme="first"),
        decoder=decoders.Sequence(
            [
                decoders.Replace("▁", " "),
                decoders.ByteFallback(),
                decoders.Fuse(),
                decoders.Strip(" ", 1),
            ]
        ),
    )
    for byte in range(0x80, 0xF0):
        llama["model"]["vocab"][f"<0x{byte:02X}>"] = len(llama["model"]["vocab"])
    return {"gpt2": gpt2, "bert": bert, "llama": llama}


def described(stage):
    return json.loads(stage.__getstate__())


def tokenizer_variants(bases):
    def added(base, *tokens):
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(bases[base]))
        tokenizer.add_tokens(list(tokens))
        return base, {"added_tokens": json.loads(tokenizer.to_str())["added_tokens"]}

    def cutting(*steps):
        return "gpt2", {"pre_tokenizer": described(pre_tokenizers.Sequence([*steps, bytes_alone]))}

    token, regex = tokenizers.AddedToken, tokenizers.Regex
    bytes_alone = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    yield from ((base, {}) for base in bases)
    yield added("gpt2", "<a", "<ab", "<abc>", "b><abc", "é 织")
    yield added(
        "gpt2",
        token("<left>", lstrip=True),
        token("<right>", rstrip=True),
        token("word", single_word=True),
    )
    yield added("bert", token("LOUD", normalized=True), token("Café", normalized=False))
    yield added("llama", "<ab>")
    yield "gpt2", {"pre_tokenizer": described(pre_tokenizers.ByteLevel(add_prefix_space=True))}
    yield "gpt2", {"post_processor": described(processors.RobertaProcessing(("a", 7), ("b", 8)))}
    for step in (
        normalizers.NFC(),
        normalizers.NFKC(),
        normalizers.NFKD(),
        normalizers.Lowercase(),
        normalizers.Strip(),
        normalizers.Sequence([normalizers.NFD(), normalizers.StripAccents()]),
        normalizers.Replace(regex(r"\s+"), "_"),
        normalizers.Prepend("»"),
        normalizers.BertNormalizer(lowercase=False),
    ):
        yield "gpt2", {"normalizer": described(step)}
    words = r"(?i:'s|'t|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    words += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    yield cutting(pre_tokenizers.Split(regex(words), "isolated"))
    for behavior, invert in itertools.product(
        ("removed", "merged_with_previous", "merged_with_next", "contiguous"), (False, True)
    ):
        yield cutting(pre_tokenizers.Split(" ", behavior, invert))
    yield cutting(pre_tokenizers.Whitespace(), pre_tokenizers.Digits(True))
    yield cutting(
        pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Punctuation(), pre_tokenizers.Digits()
    )
    marks = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    yield "llama", {"normalizer": described(marks), "pre_tokenizer": None}
    yield (
        "llama",
        {
            "pre_tokenizer": described(pre_tokenizers.Metaspace()),
            "decoder": described(decoders.Metaspace()),
        },
    )


def make_tokenizers():
    bases = base_tokenizers()
    for name, description in bases.items():
        write_json(DATA / name / "tokenizer.json", description)
    cases = []
    for base, patch in tokenizer_variants(bases):
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(bases[base] | patch))
        ids = [tokenizer.encode(text).ids for text in TEXTS]
        runs = [tokenizer.encode(letter * 131072).ids for letter in "\n a"]
        case = {
            "base": base,
            "patch": patch,
            "ids": ids,
            "decoded": tokenizer.decode(sum(ids[:8], []), False),
        }
        if not patch or "(?i" in json.dumps(patch):
            case["runs"] = [
                [[id, len(list(all))] for id, all in itertools.groupby(run)] for run in runs
            ]
        cases.append(case)
    write_json(DATA / "tokenizers.json", {"texts": TEXTS, "cases": cases})


def save_random(model, name):
    with torch.no_grad():
        for key, value in model.state_dict().items():
            if value.dim() > 1:
                value.normal_(0, 1.5 / value[0].numel() ** 0.5)
            elif value.is_floating_point():
                value.uniform_(*((0.5, 1.5) if key.endswith(("weight", "var")) else (-0.3, 0.3)))
    model.half().save_pretrained(DATA / name)


def make_decoders():
    ends = {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": 0}
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "max_position_embeddings": 2048,
    }
    sizes |= ends | {"num_attention_heads": 4, "num_key_value_heads": 2}
    save_random(
        hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=64, **ends)),
        "gpt2",
    )
    save_random(
        hf.LlamaForCausalLM(
            hf.LlamaConfig(head_dim=8, attention_bias=True, mlp_bias=True, **sizes)
        ),
        "llama",
    )
    save_random(hf.Qwen2ForCausalLM(hf.Qwen2Config(tie_word_embeddings=True, **sizes)), "qwen2")
    sizes |= {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 2}
    save_random(hf.MistralForCausalLM(hf.MistralConfig(**sizes)), "mistral")
    # This config leaves to Mistral's defaults what it can.
    config = json.loads((DATA / "mistral/config.json").read_text())
    for key in "num_key_value_heads", "max_position_embeddings", "sliding_window":
        del config[key]
    write_json(DATA / "mistral/config.json", config)

    def changed(folder, **members):
        return folder, {"config.json": members}

    def scaled(length=2048, **scaling):
        return changed(
            "llama",
            max_position_embeddings=length,
            rope_parameters=None,
            rope_theta=100.0,
            rope_scaling=scaling,
        )

    sliding = {"use_sliding_window": True, "sliding_window": 5}
    short = {"factor": 4.0, "original_max_position_embeddings": 32}
    cases = [
        ("gpt2", {}),
        ("llama", {}),
        ("qwen2", {}),
        (
            "gpt2",
            {
                "config.json": {
                    "scale_attn_by_inverse_layer_idx": True,
                    "activation_function": "relu",
                }
            },
        ),
        ("qwen2", {"generation_config.json": {"repetition_penalty": 1.5}}),
        scaled(type="linear", factor=3.0),
        scaled(type="dynamic", factor=2.0),
        scaled(rope_type="yarn", **short),
        scaled(rope_type="llama3", low_freq_factor=1.0, high_freq_factor=4.0, **short),
        changed("mistral", sliding_window=4),
        changed("mistral", sliding_window=16),
        changed("mistral", sliding_window=None),
        changed("mistral", sliding_window=4, layer_types=["sliding_attention", "full_attention"]),
        changed("qwen2", **sliding, layer_types=None, max_window_layers=1),
        changed("qwen2", **sliding, layer_types=["sliding_attention", "full_attention"]),
        changed("qwen2", sliding_window=5, layer_types=None, max_window_layers=0),
        changed("gpt2", num_attention_heads=4),
        scaled(8, type="linear", factor=4.0),
        scaled(8, type="dynamic", factor=4.0),
        scaled(16, type="dynamic", factor=2.0),
        scaled(32, rope_type="yarn", factor=None, original_max_position_embeddings=8),
    ]
    for number, (folder, patches) in enumerate(cases):
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            model = hf.AutoModelForCausalLM.from_pretrained(
                patched(folder, patches, scratch), dtype=torch.float32
            )
            ids = torch.tensor([PROMPT])
            expected[f"decoder.{number}.logits"] = model(ids).logits[0, -1]
            expected[f"decoder.{number}.tokens"] = model.generate(
                ids, max_new_tokens=20, do_sample=False
            )[0, len(PROMPT) :]
    expected["prompt"] = torch.tensor(PROMPT)
    return cases


def make_families():
    """The other decoders, with the logits after a short and a longer text."""
    torch.manual_seed(1)
    sizes = {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    sizes |= {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4}
    sizes |= {"max_position_embeddings": 64, "tie_word_embeddings": True}
    gemma = sizes | {"query_pre_attn_scalar": 4, "sliding_window": 4}
    linear = {"rope_type": "linear", "factor": 2.0}
    longrope = {"rope_type": "longrope", "short_factor": [1.1, 1.5], "long_factor": [2.0, 5.0]}
    configs = {
        "qwen3": hf.Qwen3Config(**sizes),
        "qwen3_moe": hf.Qwen3MoeConfig(
            num_experts=3,
            num_experts_per_tok=2,
            moe_intermediate_size=4,
            norm_topk_prob=True,
            **sizes,
        ),
        "gemma2": hf.Gemma2Config(attn_logit_softcapping=2.0, final_logit_softcapping=5.0, **gemma),
        "gemma3": hf.Gemma3TextConfig(
            layer_types=["sliding_attention", "full_attention"],
            rope_parameters={
                "full_attention": linear | {"rope_theta": 50.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 10.0},
            },
            **gemma,
        ),
        "phi3": hf.Phi3Config(
            original_max_position_embeddings=16,
            rope_parameters=longrope | {"rope_theta": 10.0, "partial_rotary_factor": 0.5},
            **sizes | {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8},
        ),
    }
    for name, config in configs.items():
        save_random(hf.AutoModelForCausalLM.from_config(config), name)

    old_gemma3 = {"rope_parameters": None, "rope_scaling": linear, "rope_local_base_freq": 30.0}
    old_gemma3 |= {"layer_types": None, "sliding_window_pattern": 2}
    plain_phi3 = {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 1.0}}
    changes = [(name, {}) for name in configs] + [
        ("gemma3", old_gemma3),
        ("phi3", plain_phi3 | {"partial_rotary_factor": 1.0, "sliding_window": 4}),
        ("qwen3_moe", {"norm_topk_prob": False}),
        ("gemma2", {"query_pre_attn_scalar": 9, "attn_logit_softcapping": None}),
    ]
    cases = [(folder, {"config.json": members}) for folder, members in changes]
    ids = torch.tensor([PROMPT + PROMPT[::-1] + [7, 8]])
    for number, (folder, patches) in enumerate(cases):
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            # Only the eager attention has Gemma 2's softcap.
            model = hf.AutoModelForCausalLM.from_pretrained(
                patched(folder, patches, scratch), dtype=torch.float32, attn_implementation="eager"
            )
            texts = ids[:, : len(PROMPT)], ids
            expected[f"family.{number}"] = torch.cat([model(text).logits[:, -1] for text in texts])
    expected["family.ids"] = ids[0]
    return cases


def make_encoders():
    config = hf.BertConfig(
        vocab_size=150,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=24,
        max_position_embeddings=64,
    )
    save_random(hf.BertModel(config), "bert")
    write_json(
        DATA / "bert/tokenizer_config.json",
        {"tokenizer_class": "BertTokenizer", "model_max_length": 60},
    )
    (DATA / "bert/dense").mkdir()
    save_file(
        {"linear.weight": torch.randn(5, 16) / 4, "linear.bias": torch.randn(5)},
        DATA / "bert/dense/model.safetensors",
    )
    tanh = "torch.nn.modules.activation.Tanh"
    write_json(
        DATA / "bert/dense/config.json",
        {"in_features": 16, "out_features": 5, "bias": True, "activation_function": tanh},
    )

    def pipeline(modes, *later):
        paths = {"Transformer": "", "Pooling": "pooling", "Dense": "dense", "Normalize": "none"}
        steps = [
            {
                "idx": i,
                "name": str(i),
                "path": paths[step],
                "type": f"sentence_transformers.models.{step}",
            }
            for i, step in enumerate(["Transformer", "Pooling", *later])
        ]
        pooling = {"word_embedding_dimension": 16} | modes
        return {
            "modules.json": steps,
            "pooling/config.json": pooling,
            "sentence_bert_config.json": {"max_seq_length": 40},
        }

    flags = "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken"
    prompt = {"prompts": {"query": "the loom: "}, "default_prompt_name": "query"}
    cases = [
        {},
        pipeline({f"pooling_mode_{flag}": True for flag in flags.split()}),
        pipeline({"pooling_mode": "cls"}, "Dense", "Normalize")
        | {"config_sentence_transformers.json": prompt},
    ]
    for number, patches in enumerate(cases):
        with tempfile.TemporaryDirectory() as scratch:
            model = SentenceTransformer(
                patched("bert", patches, scratch), model_kwargs={"dtype": torch.float32}
            )
            expected[f"encoder.{number}"] = model.encode(TEXTS, convert_to_tensor=True)
    ids = torch.tensor([PROMPT[:5], PROMPT[6:]])
    model = hf.BertModel.from_pretrained(DATA / "bert", dtype=torch.float32)
    expected["encoder.ids"] = ids
    expected["encoder.states"] = model(ids, attention_mask=ids != 9, token_type_ids=ids % 2)[0]
    return [("bert", patches) for patches in cases]


def png_chunk(name, content):
    checksum = zlib.crc32(name + content)
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum)


def interlaced_png(samples, colour_type):
    """Pillow writes neither interlaced files nor colours of 16 bits."""
    height, width = samples.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, colour_type, 0, 0, 1)
    rows = b""
    for top, left, down, across in "0088", "0488", "4084", "0244", "2042", "0122", "1021":
        part = samples[int(top) :: int(down), int(left) :: int(across)]
        rows += b"".join(b"\0" + row.tobytes() for row in part)
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(rows), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(itertools.starmap(png_chunk, chunks.items()))


def unusual_images(small):
    """The names and contents of files in rarer modes, and with each way to say an orientation."""

    def saved(kind, image=small, **options):
        image.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    def without_segments(jpeg, marker):
        while (at := jpeg.find(marker)) >= 0:
            jpeg = jpeg[:at] + jpeg[at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big") :]
        return jpeg

    def exif(code, kind=3, tag=0x112):
        return b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, tag, kind, 1, code, 0)

    def with_text(add, key, text):
        add(info := PngImagePlugin.PngInfo(), key, text, zip=True)
        return saved("PNG", pnginfo=info)

    def with_chunk(png, at, name, content):
        return png[:at] + png_chunk(name, content) + png[at:]

    cmyk = small.convert("CMYK")
    cmyk.paste(Image.merge("CMYK", [*cmyk.split()[:3], small.convert("L")]))
    adobe = saved("JPEG", cmyk, optimize=True)
    transform = adobe.find(b"Adobe") + 11
    yield "black_ink.jpg", adobe
    yield "YCCK.jpg", adobe[:transform] + b"\2" + adobe[transform + 1 :]
    yield "CMYK_unmarked.jpg", without_segments(adobe, b"\xff\xee")
    yield "no_huffman_tables.jpg", without_segments(saved("JPEG"), b"\xff\xc4")
    yield "stray_bytes.jpg", saved("JPEG").replace(b"\xff\xdb", b"\1\2\xff\xdb", 1) + b"trailer"
    yield "progressive.jpg", saved("JPEG", progressive=True)
    yield "RGB.jpg", saved("JPEG", keep_rgb=True, optimize=True)

    attribute = b'<rdf:Description tiff:Orientation="6"/>'
    element = "<tiff:Orientation>8</tiff:Orientation>"
    yield "xmp_attribute.jpg", saved("JPEG", xmp=attribute, optimize=True)
    yield "exif_over_xmp.jpg", saved("JPEG", xmp=attribute, exif=exif(1), optimize=True)
    yield "xmp_beside_exif.jpg", saved("JPEG", xmp=attribute, exif=exif(2, tag=0x128))
    yield "exif_of_32_bits.jpg", saved("JPEG", exif=exif(7, kind=4), optimize=True)
    info = PngImagePlugin.PngInfo
    yield "xmp_element.png", with_text(info.add_itxt, "XML:com.adobe.xmp", element)
    profile = f"\nexif\n      32\n{exif(6)[:9].hex()}\n{exif(6)[9:].hex()}\n"
    yield "raw_profile.png", with_text(info.add_text, "Raw profile type exif", profile)
    far = b"II*\0" + struct.pack("<I", 70008) + bytes(70000) + exif(4)[14:]
    yield "far_exif.png", with_text(info.add_text, "Raw profile type exif", "\n\n\n" + far.hex())
    yield "late_exif.png", with_chunk(saved("PNG"), -12, b"eXIf", exif(5)[6:])
    yield "prefixed_exif.png", with_chunk(saved("PNG"), 33, b"eXIf", exif(3))

    yield "gamma.png", with_chunk(saved("PNG"), 33, b"gAMA", struct.pack(">I", 100000))
    yield "1.png", saved("PNG", small.convert("1"))
    yield "P_2_bits.png", saved("PNG", small.quantize(4), bits=2, transparency=1)
    yield "L_transparent.png", saved("PNG", small.convert("L"), transparency=9)
    yield "interlaced.png", interlaced_png(np.array(small), 2)
    deep = np.random.default_rng(0).integers(1 << 16, size=(5, 7, 4)).astype(">u2")
    yield "RGBA_16_bits.png", interlaced_png(deep, 6)
    yield "LA_16_bits.png", interlaced_png(deep[..., :2], 4)
    yield "L_16_bits.png", interlaced_png(deep[..., :1], 0)


def make_images():
    folder = DATA / "images"
    folder.mkdir()
    y, x = np.mgrid[:37, :50]
    picture = Image.fromarray(
        np.stack([5 * x, 6 * y, 127 + 120 * np.sin(x / 3 + y / 5)], -1).astype("u1")
    )
    picture.save(folder / "picture.png")
    small = picture.resize((7, 5))
    for mode in ("L", "LA", "RGBA", "P"):
        variant = small.convert(mode)
        if "A" in mode:
            variant.putalpha(100)
        variant.save(folder / f"{mode}.png")
    for mode in ("L", "CMYK"):
        small.convert(mode).save(folder / f"{mode}.jpg", progressive=mode == "L", optimize=True)
    for code in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[code % 2]
        exif[0x112] = code
        small.save(folder / f"turned_{code}.jpg", exif=exif, subsampling=0, optimize=True)
    small.save(folder / "turned.png", exif=exif)
    for name, content in unusual_images(small):
        (folder / name).write_bytes(content)
    for path in sorted(folder.iterdir()):
        image = ImageOps.exif_transpose(Image.open(path))
        # Pillow scales every other mode of 16 bits, but would clip this one to nearly all white.
        if image.mode == "I;16":
            image = Image.fromarray((np.array(image) >> 8).astype("u1"))
        expected[f"image.{path.name}"] = torch.tensor(np.array(image.convert("RGB")))
    return picture


def make_classifiers(picture):
    labels = {"id2label": dict(enumerate("ash birch cedar elm fir oak pine".split()))}
    kinds = {
        "resnet": ({"layer_type": "bottleneck"}, {"size": {"shortest_edge": 24}, "resample": 3}),
        "resnet_basic": (
            {"layer_type": "basic", "downsample_in_first_stage": True},
            {"size": {"shortest_edge": 40}, "resample": 2},
        ),
    }
    for name, (kind, resizing) in kinds.items():
        config = hf.ResNetConfig(
            embedding_size=4, hidden_sizes=[8, 16], depths=[2, 1], **kind, **labels
        )
        save_random(hf.ResNetForImageClassification(config), name)
        processor = hf.ConvNextImageProcessorPil(
            image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.4], **resizing
        )
        processor.save_pretrained(DATA / name)
        pixels = processor(picture, return_tensors="pt").pixel_values
        model = hf.ResNetForImageClassification.from_pretrained(DATA / name, dtype=torch.float32)
        expected[f"{name}.pixels"], expected[f"{name}.logits"] = pixels[0], model(pixels).logits[0]


shutil.rmtree(DATA, ignore_errors=True)
torch.manual_seed(0)
make_tokenizers()
listed = {"decoders": make_decoders(), "encoders": make_encoders()}
make_classifiers(make_images())
write_json(DATA / "models.json", listed | {"families": make_families()})
save_file(
    {name: value.detach().clone() for name, value in expected.items()},
    DATA / "expected.safetensors",
)
