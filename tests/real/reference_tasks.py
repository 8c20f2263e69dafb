"""The tasks on long texts that transformers has no pipeline for, done plainly on its models."""

import copy

import torch


def window_outputs(model, tokenizer, text, window, overlap, question=None):
    """The text is cut by hand, since tokenizers 0.23 loses the later windows of a long one."""
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    backend.no_truncation()
    backend.no_padding()
    before = [backend.encode(question, add_special_tokens=False)] if question else []
    room = window - sum(map(len, before)) - backend.num_special_tokens_to_add(bool(before))
    first = backend.encode(text, add_special_tokens=False)
    first.truncate(room, overlap)
    for part in [first, *first.overflowing]:
        encoding = backend.post_process(*before, part)
        batch = {"input_ids": torch.tensor([encoding.ids])}
        if "token_type_ids" in tokenizer.model_input_names:
            batch["token_type_ids"] = torch.tensor([encoding.type_ids])
        with torch.no_grad():
            output = model(**batch)
        yield encoding, output


def best_span(model, tokenizer, question, context, window=384, overlap=128, longest=15):
    """The first and last character of an answer, its score, and the score of no answer."""
    spans, no_answer = [], []
    for encoding, output in window_outputs(model, tokenizer, context, window, overlap, question):
        hidden = torch.tensor([text != 1 for text in encoding.sequence_ids])
        hidden[0] = False
        starts = output.start_logits[0].masked_fill(hidden, -torch.inf).softmax(0)
        ends = output.end_logits[0].masked_fill(hidden, -torch.inf).softmax(0)
        no_answer.append(float(starts[0] * ends[0]))
        starts[0] = 0
        scores = torch.outer(starts, ends).triu().tril(longest - 1)
        first, last = divmod(int(scores.argmax()), len(ends))
        begin = encoding.word_to_chars(encoding.word_ids[first], 1)[0]
        end = encoding.word_to_chars(encoding.word_ids[last], 1)[1]
        spans.append((begin, end, float(scores.max())))
    return *max(spans, key=lambda span: span[2]), min(no_answer)


def long_text_tags(model, tokenizer, text, window):
    """Each token's label, from the window in which the token is furthest from an edge."""
    seen = {}
    for encoding, output in window_outputs(model, tokenizer, text, window, window // 4):
        for place, offsets in enumerate(encoding.offsets):
            if encoding.sequence_ids[place] == 0:
                margin = min(place, len(encoding.ids) - 1 - place)
                label = int(output.logits[0, place].argmax())
                seen.setdefault(offsets, []).append((margin, label))
    return [max(views, key=lambda view: view[0])[1] for _, views in sorted(seen.items())]
