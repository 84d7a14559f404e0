"""The layouts of a task's lines: our own two, and the published ones, with lm-evaluation-harness's prompts."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

Fields = dict[str, Any]

_CONTEXT = ("context", "prompt", "query", "question")
_LABEL = ("label", "answer", "gold", "answerKey")
_COMPLETION = ("completion", "continuation", "target", "answer")
_LISTED = ("options", "candidates", "A", "option_a", "opa", "choice1", "answerA")  # where other layouts have choices
_NO_LABEL = (None, "", -1, "-1", "hidden")  # how test sets withhold theirs


@dataclass(frozen=True)
class Question:
    """With one choice it is a completion, which is right if greedy decoding would write it."""

    choices: list[tuple[str, str]]  # (context, continuation); WinoGrande's differ in the context
    answer: int | None
    sources: list[str]  # its texts as they were published, without the wording of a prompt
    preface: str = ""  # opens a prompt, before any examples
    unshown: str = ""  # a field that matters and that its prompt lacks; it can still be kept out of a corpus
    is_free: bool = False  # a model is meant to write the answer in its own words

    @property
    def solved(self) -> str:
        assert self.answer is not None
        return "".join(self.choices[self.answer])


class Malformed(Exception):
    """The cause, to follow the name of the file and the line."""


def parse(fields: Fields) -> list[Question]:
    """Recognise a line by its fields. A line of RACE can hold several questions."""
    if any(isinstance(fields.get(name), dict) for name in ("question", "choices")):
        return _arc(fields)
    for required, layout in _LAYOUTS:
        if all(key in fields for key in required.split()):
            return layout(fields)
    if any(name in fields for name in _CONTEXT) and any(name in fields for name in _COMPLETION):
        return _completion(fields)
    if "text" in fields:
        return last_word(fields)
    raise Malformed(
        f"its fields ({', '.join(fields) or 'none'}) fit no layout. A line needs context with choices and label, "
        "context with completion, context_options with continuation and label, or the fields of "
        "HellaSwag, PIQA, BoolQ, WinoGrande, RACE, ANLI, WiC, ARC, MMLU or LAMBADA"
    )


def last_word(fields: Fields) -> list[Question]:
    """LAMBADA. The last word is all that follows the last space."""
    text = _text(fields, "text").rstrip()
    context, space, word = text.rpartition(" ")
    return [Question([(context, space + word)], 0, [text])]


def _multiple_choice(fields: Fields) -> list[Question]:
    context, choices = _text(fields, *_CONTEXT, blank=True), _texts(fields, "choices")
    answer = _label(fields, choices, range(len(choices)), _letters(len(choices)))
    return [replace(_cued(context, choices, answer), unshown=_second_context(fields))]


def _completion(fields: Fields) -> list[Question]:
    context, completion = _text(fields, *_CONTEXT, blank=True), _text(fields, *_COMPLETION)
    unshown = next((name for name in _LISTED if fields.get(name)), _second_context(fields))
    return [replace(_cued(context, [completion], 0), unshown=unshown, is_free=_is_free(fields))]


def _cued(context: str, choices: list[str], answer: int | None) -> Question:
    """llm-foundry's files open a question with its cue, and leave the answer's to a setting."""
    _, *asked = re.split(r"(?m)^Question:", context)
    if not asked or re.search(r"(?i)\banswer:|\n\s*\w+:\s*$", asked[-1]):
        return _question(context, choices, answer, [context, *choices])
    return _question(f"{context.rstrip()}\nAnswer:", choices, answer, [context, *_paired(asked[-1].strip(), choices)])


def _is_free(fields: Fields) -> bool:
    """Tell a worked solution, or an answer that has several right spellings."""
    field = next(name for name in _COMPLETION if name in fields)
    is_worked = field == "answer" and re.search(r"####|\S\s*\n\s*\S", fields[field])
    return bool(is_worked) or any(fields.get(name) for name in ("chain_of_thought", "solution", "aliases"))


def _second_context(fields: Fields) -> str:
    first, *others = (name for name in _CONTEXT if name in fields)
    return next((name for name in others if isinstance(fields[name], str) and fields[name] not in fields[first]), "")


def _schema(fields: Fields) -> list[Question]:
    """llm-foundry's WinoGrande and Winograd: which of the contexts makes the one continuation likeliest."""
    contexts, continuation = _texts(fields, "context_options"), _text(fields, "continuation")
    choices = [_question(context, [continuation], 0, []).choices[0] for context in contexts]
    return [Question(choices, _label(fields, range(len(contexts))), ["".join(choice) for choice in choices])]


def _hellaswag(fields: Fields) -> list[Question]:
    def tidy(text: str) -> str:  # WikiHow's items have marks such as [header] and [step]
        return re.sub(r"\[.*?\]", "", text.strip().replace(" [title]", ". ")).replace("  ", " ")

    endings = _texts(fields, "endings")
    if "ctx_a" in fields:
        context = f"{_text(fields, 'ctx_a')} {_text(fields, 'ctx_b', blank=True).capitalize()}"
    else:
        context = _text(fields, "ctx")
    topic = f"{_text(fields, 'activity_label')}: " if fields.get("activity_label") else ""
    choices = [(tidy(topic + context), f" {tidy(ending)}") for ending in endings]
    return [Question(choices, _label(fields, range(len(endings))), [tidy(text) for text in (context, *endings)])]


def _arc(fields: Fields) -> list[Question]:
    """The authors nest a list of choices in the question, and the copy on the hub has two parallel lists."""
    try:
        if isinstance(nested := fields["question"], dict):
            lists = {name: [choice[name] for choice in nested["choices"]] for name in ("text", "label")}
            question = _text(nested, "stem")
        else:
            lists, question = fields["choices"], _text(fields, "question")
    except (KeyError, TypeError) as error:
        raise Malformed("as a line of ARC, it needs a question, and choices that have a text and a label") from error
    choices, labels = _texts(lists, "text"), _texts(lists, "label")
    if len(choices) != len(labels):
        raise Malformed(f"it has {len(labels)} labels for {len(choices)} choices")
    return [_question(f"Question: {question}\nAnswer:", choices, _label(fields, labels), _paired(question, choices))]


def _mmlu(fields: Fields) -> list[Question]:
    """The prompt lists the choices, and the model answers with a letter."""
    question, choices = _text(fields, "question").strip(), _texts(fields, "choices", blank=True)
    letters = _letters(len(choices))
    listed = "".join(f"\n{letter}. {choice}" for letter, choice in zip(letters, choices, strict=True))
    answer = _label(fields, range(len(choices)), letters, choices)
    subject = _text(fields, "subject").replace("_", " ")
    asked = _question(f"{question}{listed}\nAnswer:", letters, answer, _paired(question, choices))
    return [replace(asked, preface=f"The following are multiple choice questions (with answers) about {subject}.\n\n")]


def _paired(question: str, choices: list[str]) -> list[str]:
    """A question or a choice alone can be too short to be found in a corpus."""
    return [question, *choices, *(f"{question} {choice}" for choice in choices)]


def _letters(count: int) -> list[str]:
    return [chr(ord("A") + index) for index in range(count)]


def _piqa(fields: Fields) -> list[Question]:
    goal, solutions = _text(fields, "goal"), [_text(fields, name, blank=True) for name in ("sol1", "sol2")]
    return [_question(f"Question: {goal}\nAnswer:", solutions, _label(fields, range(2)), _paired(goal, solutions))]


def _boolq(fields: Fields) -> list[Question]:
    passage, question = _text(fields, "passage"), _text(fields, "question")
    return _yes_or_no(fields, f"{passage}\nQuestion: {question.removesuffix('?')}?", [passage, question])


def _wic(fields: Fields) -> list[Question]:
    first, second, word = _text(fields, "sentence1"), _text(fields, "sentence2"), _text(fields, "word")
    start, end = fields.get("start1"), fields.get("end1")
    if isinstance(start, int) and isinstance(end, int):  # `word` is the dictionary form
        word = first[start:end] or word
    question = f"Is the word '{word}' used in the same way in the two sentences above?"
    return _yes_or_no(fields, f"Sentence 1: {first}\nSentence 2: {second}\nQuestion: {question}", [first, second])


def _yes_or_no(fields: Fields, prompt: str, sources: list[str]) -> list[Question]:
    answer = _label(fields, ["false", "true"], range(2), ["no", "yes"], "FT")
    return [_question(f"{prompt}\nAnswer:", ["no", "yes"], answer, sources)]


def _winogrande(fields: Fields) -> list[Question]:
    """Fill the blank each way, and compare how likely the rest of the sentence is."""
    before, blank, after = _text(fields, "sentence").partition("_")
    if not blank:
        raise Malformed("its sentence has no _ to fill in")
    choices = [(before + _text(fields, option), f" {after.strip()}") for option in ("option1", "option2")]
    return [Question(choices, _label(fields, (1, 2)), [start + after for start, _ in choices])]


def _anli(fields: Fields) -> list[Question]:
    premise, hypothesis = _text(fields, "premise", "context"), _text(fields, "hypothesis")
    answer = _label(fields, "enc", range(3), ["entailment", "neutral", "contradiction"])
    prompt = f"{premise}\nQuestion: {hypothesis} True, False, or Neither?\nAnswer:"
    return [_question(prompt, ["True", "Neither", "False"], answer, [premise, hypothesis])]


def _race(fields: Fields) -> list[Question]:
    article, questions = _text(fields, "article"), []
    for problem in _race_problems(fields):
        question, options = _text(problem, "question", blank=True), _texts(problem, "options", blank=True)
        answer = _label(problem, "ABCDEFGH"[: len(options)], range(len(options)))
        prompt = f"Article: {article}\n\nQuestion: {question}\nAnswer:"
        questions.append(_question(prompt, options, answer, [article, question, *options]))
    return questions


def _race_problems(fields: Fields) -> list[Fields]:
    """The authors give an article parallel lists, and the copies on the hub one question or a list of problems."""
    try:
        if "questions" in fields:
            answers = fields.get("answers") or [None] * len(fields["questions"])
            rows = zip(fields["questions"], fields["options"], answers, strict=True)
            return [dict(zip(("question", "options", "answer"), row, strict=True)) for row in rows]
        problems = fields.get("problems", [fields])
        return [dict(problem) for problem in (ast.literal_eval(problems) if isinstance(problems, str) else problems)]
    except (KeyError, TypeError, ValueError, SyntaxError) as error:
        raise Malformed("its questions, options and answers do not match up") from error


# The fields that tell each layout from those after it.
_LAYOUTS: list[tuple[str, Callable[[Fields], list[Question]]]] = [
    ("question subject choices", _mmlu),
    ("choices", _multiple_choice),
    ("context_options", _schema),
    ("endings", _hellaswag),
    ("goal", _piqa),
    ("option1", _winogrande),
    ("article", _race),
    ("hypothesis", _anli),
    ("sentence1", _wic),
    ("passage question", _boolq),
]


def _question(context: str, choices: Sequence[str], answer: int | None, sources: list[str]) -> Question:
    """Put a space between the context and a choice, unless one of them brings its own."""
    gaps = (" " if context[-1:].strip() and not choice[:1].isspace() else "" for choice in choices)
    return Question([(context, gap + choice) for gap, choice in zip(gaps, choices, strict=True)], answer, sources)


def _text(fields: Fields, *names: str, blank: bool = False) -> str:
    """Return the first of these fields that the line has."""
    name = next((name for name in names if name in fields), None)
    if name is None:
        raise Malformed(f"it has no {names[0]}")
    return _checked(fields[name], name, blank)


def _texts(fields: Fields, name: str, blank: bool = False) -> list[str]:
    if not isinstance(fields.get(name), list) or len(fields[name]) < 2:
        raise Malformed(f"{name} must be a list of at least two texts")
    return [_checked(value, f"each of {name}", blank) for value in fields[name]]


def _checked(value: object, name: str, blank: bool) -> str:
    if not isinstance(value, str) or not (value or blank):
        raise Malformed(f"{name} must be text{'' if blank else ' that is not empty'}, not {value!r:.60}")
    if re.search("[\ud800-\udfff]", value):
        raise Malformed(f"{name} holds half of a surrogate pair, which is no character")
    return value


def _label(fields: Fields, *spellings: Sequence[object]) -> int | None:
    """Return the index of the right choice. Each of `spellings` is one way to name all the choices."""
    label = next((fields[name] for name in _LABEL if name in fields), None)
    label = int(label) if isinstance(label, float) and label.is_integer() else label
    for names in spellings:
        if indices := [index for index, name in enumerate(names) if name == label and type(name) is type(label)]:
            return indices[0]
    for names in spellings if type(label) is not int else ():  # a number never names a choice by its text
        if indices := [index for index, name in enumerate(names) if str(name).lower() == str(label).strip().lower()]:
            return indices[0]
    if label in _NO_LABEL:
        return None
    known = " or ".join(", ".join(f"{name!r:.30}" for name in names) for names in spellings[:2])
    raise Malformed(f"its label is {label!r:.60}, and must be one of {known}")
