import json
from pathlib import Path

import numpy as np
import pytest
import weft
from weft import models

DATA = Path(__file__).parents[1] / "models/data/text_encoders"
BERT = DATA / "bert"
INPUTS = json.loads((DATA / "inputs.json").read_text())
TEXTS, QUESTION = INPUTS["texts"], INPUTS["question"]
# What transformers gave.
TENSORS = weft.load(DATA / "bert.safetensors")
RESULTS = json.loads((DATA / "bert.json").read_text())


def test_a_classifier_takes_a_text_a_list_and_pairs() -> None:
    classifier = models.TextClassifier(BERT)
    singles, pairs = (TENSORS[name].argmax(1).tolist() for name in ("singles", "pairs"))
    assert classifier.classify(TEXTS[0], 1)[0].label == classifier.labels[singles[0]]
    assert [row[0].index for row in classifier.classify_batch(TEXTS)] == singles
    rows = classifier.classify_pairs([(QUESTION, text) for text in TEXTS])
    assert [row[0].index for row in rows] == pairs
    assert classifier.truncates(QUESTION, TEXTS[4]) and not classifier.truncates(TEXTS[0])


def test_spans_count_characters() -> None:
    text = TEXTS[2]
    assert len(text.encode()) > len(text)
    tagger = models.Tagger(BERT)
    for entities in (
        tagger.tag(text, aggregation="none"),
        tagger.tag_batch(TEXTS, aggregation="none")[2],
    ):
        wanted = [
            text.encode()[begin:end].decode() for _, begin, end, _ in RESULTS["entities"]["none"]
        ]
        assert [text[each.begin : each.end] for each in entities] == wanted
        assert [each.text for each in entities] == wanted

    answerer = models.Answerer(BERT)
    begin, end, *_ = RESULTS["answers"][2]
    wanted_span = [len(TEXTS[4].encode()[:place].decode()) for place in (begin, end)]
    for answer in (
        answerer.answer(QUESTION, TEXTS[4], max_answer_tokens=3, overlap=5),
        answerer.answer_batch([(QUESTION, TEXTS[4])], max_answer_tokens=3, overlap=5)[0],
    ):
        assert [answer.begin, answer.end] == wanted_span
        assert repr(answer).startswith(f"Answer(text={answer.text!r}")


def test_a_new_head_trains_and_is_saved(tmp_path: Path) -> None:
    weft.manual_seed(0)
    reranker = models.Reranker.with_new_head(BERT)
    texts = ["e f", "a b"]
    batch = reranker.tokenizer.pad(
        reranker.tokenizer.tokenize_pairs([("a", text) for text in texts])
    )
    adam = weft.optim.AdamW(reranker.parameters(), lr=0.005)
    for _ in range(250):
        logits = reranker(batch.input_ids, token_type_ids=batch.token_type_ids)
        adam.step(weft.backward(weft.cross_entropy(logits.t(), weft.tensor([1]))))
    reranker.save(tmp_path)
    best, worst = models.Reranker(tmp_path).rerank("a", texts)
    assert best.index == 1 and best.score > worst.score + 0.5
    np.testing.assert_allclose(reranker.score("a", texts), [worst.score, best.score], atol=1e-5)


def test_a_model_for_another_task_names_its_class() -> None:
    with pytest.raises(weft.Error, match="Decoder"):
        models.Tagger(DATA.parent / "gpt2")
