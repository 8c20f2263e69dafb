import json
from pathlib import Path

import pytest
from weft import models

DATA = Path(__file__).parents[1] / "models/data"
bert = models.Tokenizer(DATA / "bert")


def spans(encoding, *texts):
    places = zip(encoding.sequence_ids, encoding.offsets)
    return [texts[text][begin:end] for text, (begin, end) in places if text is not None]


def test_offsets_count_characters():
    text = "🧵 Thé 织"
    encoding = bert.tokenize(text)
    assert encoding.ids == bert.encode(text) and len(encoding) == 5
    assert encoding.offsets == [(0, 0), (0, 1), (2, 5), (6, 7), (0, 0)]
    assert encoding.word_ids == [None, 0, 1, 2, None]
    assert bert.tokenize_batch(["", text])[1].offsets == encoding.offsets


def test_each_window_of_a_pair_counts_in_its_own_texts():
    pair = ("🧵", "织 布 Thé 机")
    options = dict(add_special_tokens=False, max_length=3, stride=1, truncation="only_second")
    for first in bert.tokenize_pair(*pair, **options), bert.tokenize_pairs([pair], **options)[0]:
        assert first.is_truncated and first.type_ids == [0, 1, 1]
        assert [spans(window, *pair) for window in [first, *first.overflowing]] == [
            ["🧵", "织", "布"],
            ["🧵", "布", "Thé"],
            ["🧵", "Thé", "机"],
        ]


def test_a_batch_is_padded_to_tensors():
    texts = ["the", "the the"]
    short, long = bert.encode_batch(texts)
    batch = bert.pad(bert.tokenize_batch(texts), side="left", pad_id=9)
    assert batch.input_ids.tolist() == [[9, *short], long]
    assert batch.attention_mask.tolist() == [[0, 1, 1, 1], [1, 1, 1, 1]]
    with pytest.raises(TypeError):
        bert.encode_batch("one text")


def test_a_sentencepiece_model_is_read_from_bytes():
    wanted = json.loads((DATA / "vocabularies/expected.json").read_text())
    tokenizer = models.Tokenizer.from_sentencepiece((DATA / "vocabularies/t5.model").read_bytes())
    assert tokenizer.encode_batch(wanted["plain_texts"]) == wanted["alone"]["t5.model"]
