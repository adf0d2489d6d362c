"""How people spell numbers and gaps in text."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

GAP_WORDS = frozenset(
    {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "?", "#N/A", "<NA>", "NULL", "null", "None"}
)
"""What stands for a gap among numbers. In a text column, only the first does."""

_SAMPLED_CELLS = 2_000
_SPACES = " \u00a0\u202f\u2009'\u2019"
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_OWED = re.compile(r"\((.+)\)|(.+)-")  # accounts show -5 as (5) or 5-
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_TWO_WAYS = re.compile(r"[(+-]?[1-9][0-9]{0,2}[.,][0-9]{3}[)-]?")
CURRENCY = re.compile(
    r"[A-Z]{0,2}[$¢£¥֏৳฿៛\u20a0-\u20bf\uff04\uffe1\uffe5\uffe6]|Rs\.?|Rp|kr\.?|zł|USD|EUR|GBP|CHF|JPY|CNY|INR"
    "|CAD|AUD|NZD|SGD|HKD|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RUB|UAH|BRL|MXN|ZAR|NGN|KES|AED|SAR|ILS|THB|IDR|MYR|PKR"
)
_DIGITS = rf"[-+\u2212]?[0-9.,](?:[0-9.,{_SPACES}]{{0,40}}[0-9])?(?:[eE][-+][0-9]+)?"
_WORD = r"[^\W\d_]{1,12}(?:(?<=[mtn])[23])?\.?"  # kg, m2, in.
_UNIT = rf"""
    (?: {CURRENCY.pattern} | [‰℃℉"'\u2032\u2033\uff05] | [%°](?:\ ?[^\W\d_]{{1,3}})? | [x\u00d7]?10\^\d\d?
      | (?:(?:sq|cu|fl|deg|mm)\.?\ )? {_WORD} (?:\ old)? | (?(before)(?=/)|(?!)) )
    (?: (?:[/·]|\ per\ ) [0-9.]{{0,4}} {_WORD} ){{0,2}}
"""
_AMOUNT = re.compile(  # accountants write -$5 as ($5), and $0 as $-
    rf"""(?P<open>\()? (?P<sign>[-+\u2212]?) (?: (?P<before>{CURRENCY.pattern}|%) \s* )?
    (?: (?P<number>{_DIGITS}) | (?(before)-|(?!)) )
    (?: \s{{0,2}} (?!(?:st|nd|rd|th|[eE]|[ap]m|[AP]M)$) (?P<after>{_UNIT}) )? (?(open)\))""",
    re.VERBOSE,
)
# As pandas and Python print one; and in ISO 8601, as JSON files have it.
_DURATION = re.compile(r"()(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):(\d\d):(\d\d)(\.\d+)?")
_ISO_DURATION = re.compile(
    r"(-?)P(?=0D|.*T\d)(?:(-?\d{1,9})D)?T?(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,12})(\.\d+)?S)?"
)


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}"
    whole = f"[0-9]+|{thousands}|{lakhs}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_NUMBER = {".": _number_pattern(".", "," + _SPACES), ",": _number_pattern(",", "." + _SPACES)}
_PLAIN = {
    ".": str.maketrans("", "", "," + _SPACES),
    ",": str.maketrans(",", ".", "." + _SPACES),
}
EITHER_MARK = ".,"
"""For a workbook or a file of semicolons that shows no decimal mark: there, 1.234 is as doubtful as 1,234."""
OTHER_MARK = {".": ",", ",": "."}


def with_newlines(text: str) -> str:
    """Every kind of line end as a newline."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_number(text: str, mark: str) -> float | None:
    """The number that the text spells with this decimal mark, its thousands grouped or not."""
    text = text.replace("\u2212", "-")
    if text.endswith((")", "-")) and (owed := _OWED.fullmatch(text)):
        text = f"-{owed[1] or owed[2]}"
    if _NUMBER[mark].fullmatch(text):
        return float(text.translate(_PLAIN[mark]))
    return float(text) if _INFINITY.fullmatch(text) else None


def split_unit(text: str) -> tuple[str, str]:
    """The number and the unit of a text such as `8.9%`, `-$5` or `12 kg`. Any other text has no unit."""
    if not (found := _AMOUNT.fullmatch(text)):
        return text, ""
    number = "-" * bool(found["open"]) + found["sign"] + (found["number"] or "0")
    unit = (found["before"] or "") + (found["after"] or "")
    return (number, unit) if unit and is_number(number) else (text, "")


def read_duration(text: str) -> float | None:
    """In seconds."""
    if not (found := _DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text)):
        return None
    sign, *whole, fraction = found.groups("0")
    days, hours, minutes, seconds = map(int, whole)
    length = ((days * 24 + hours) * 60 + minutes) * 60 + seconds + float(fraction)
    return -length if sign else length


def read_amount(text: str) -> float | None:
    """The number in a text, whatever its unit and decimal mark. 12:30:00 may be a time, and has none."""
    if text.isalpha() and not _INFINITY.fullmatch(text):
        return None
    if text.startswith(("P", "-P")) and (seconds := read_duration(text)) is not None:
        return seconds
    number = split_unit(text)[0]
    return read_number(number, mark_shown(number) or ".")


def is_number(text: str) -> bool:
    return read_number(text, ".") is not None or read_number(text, ",") is not None


def is_plain_number(text: str, mark: str) -> bool:
    """Is it written as programs write one, with this decimal mark?"""
    return OTHER_MARK[mark] not in text and bool(_PLAIN_NUMBER.fullmatch(text) or _INFINITY.fullmatch(text))


def reads_two_ways(text: str) -> bool:
    """Is it like 1,234 or 1.234, which the decimal mark changes a thousandfold?"""
    return _TWO_WAYS.fullmatch(text.replace("\u2212", "-")) is not None


def mark_shown(text: str) -> str | None:
    """The decimal mark with which alone the text is a number."""
    with_point, with_comma = read_number(text, "."), read_number(text, ",")
    if (with_point is None) == (with_comma is None):
        return None
    return "," if with_point is None else "."


def categories_by_meaning(listed: Sequence[str]) -> dict[str | float, str]:
    """The category for what a cell may hold in place of its text: a number, a Boolean, or composed text.

    Of several that spell one number, that is the plainest, such as 1 beside 1.0. Programs also save 1 as the
    text 1.0, in a column that has a gap.
    """
    alike: dict[str | float, list[str]] = {}
    for text in listed:
        number: float | None = {"true": 1, "false": 0}.get(text.lower())
        if number is None:
            number = int(text) if re.fullmatch(r"-?\d{1,39}", text) else read_number(text, ".")
        alike.setdefault(composed(text.strip()) if number is None else number, []).append(text)
    found: dict[str | float, str] = {f"{text}.0": text for text in listed if re.fullmatch("-?[0-9]+", text)}
    for text in sorted(listed, reverse=True):
        found |= dict.fromkeys(moment_texts(text), text)
    for meaning, texts in alike.items():
        if (text := texts[0] if len(texts) == 1 else repr(meaning or 0).removesuffix(".0")) in texts:
            found[meaning] = text
    return found


def moment_text(moment: datetime.datetime) -> str:
    """A stored date or time as a category: in UTC if it has a zone, and midnight as the bare date."""
    if moment.tzinfo:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def moment_texts(text: str) -> list[str]:
    """How Kora and databases spell the date or time that this text spells in ISO 8601, if it does."""
    if not _MOMENT.fullmatch(text):
        return []
    try:
        own = moment_text(datetime.datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return []
    full = own.rstrip("0") if "." in own else own if " " in own else f"{own} 00:00:00"
    return [own, full, f"{full}+00", own if "." in own else f"{full}.000000"]


def gap_texts(codes: Iterable[str]) -> tuple[str, ...]:
    """The texts that a spec's `missing` values stand for."""
    texts = [code.strip() for code in codes if code.strip()]
    return tuple(dict.fromkeys([*texts, *(other for text in texts for other in moment_texts(text))]))


def composed(text: str) -> str:
    """Unicode spells é as one character or as two, and no reader can tell them apart."""
    return unicodedata.normalize("NFC", text)


def common_mark(texts: Iterable[str], otherwise: str | None = None) -> str | None:
    """The decimal mark that the first of these texts show: None if they show both, `otherwise` if neither."""
    marked = {text.strip() for text in islice(texts, _SAMPLED_CELLS) if "," in text or "." in text}
    marks = set(map(mark_shown, marked)) - {None}
    if not marks:
        return otherwise
    return marks.pop() if len(marks) == 1 else None
