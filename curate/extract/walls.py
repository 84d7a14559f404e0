"""Pages that stand in for the one that was asked for: checks for robots, walls, parked domains and empty searches.

An article can be about any of these. So one must say what only such a page says, and be mostly talk of that kind.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from webtext.curate.records import Drop, Reason

_LONGEST, _LONGEST_WITHOUT_A_CLAIM = 2500, 400  # characters
_LEAST_CLAIMED = 0.15  # of the text
_LEAST_SHARE, _LEAST_UNDER_A_LABEL = 0.5, 0.25  # of the text, in sentences that talk so
_SENTENCE = re.compile(r"[^.!?\n]+(?:\.\w[^.!?\n]*)*")
_QUOTATION = re.compile(r'["“][^"“”\n]{0,200}["”]')


class _Wall(NamedTuple):
    name: str
    label: str  # a whole title or heading
    claim: str  # said to the visitor
    talk: str  # the rest of such a page


_SIGN_IN = r"(?:log|sign)(?:ged|ed)?[ -]?(?:in|on|up)"
_CONTENT = r"(?:article|story|content|page|post|report|video|thread|topic|discussion|forum|area|section)"
_IS_ONLY_FOR = r"is (?:only |exclusively )?(?:available|visible|restricted|reserved|exclusive|open|for) (?:\w+ ){0,4}"
_ROBOT_CHECK = _Wall(
    "check for robots",
    label=r"just a moment|one (?:more step|moment,? please)|attention required|access (?:to this page has been )?denied"
    r"|(?:security|browser|robot|bot|human) (?:check|verification)|checking your browser.*|pardon our interruption"
    r"|(?:are you|verify(?:ing)? (?:that )?you are) (?:a )?(?:human|robot)|captcha|(?:request|you have been) blocked"
    r"|verification required|too many requests|please wait",
    claim=r"(?:verif|confirm|prov|show|check|sure|know)\w* (?:(?:to )?us )?(?:that )?you(?:'re| are)"
    r" (?:not )?(?:an? )?(?:real )?(?:human|person|robot|bot)|checking (?:your browser|if the site connection)"
    r"|(?:unusual|suspicious|automated|many) (?:traffic|activity|requests|queries) (?:coming )?from your"
    r"|(?:complete|solve) (?:the|this|a) (?:\w+ )?(?:captcha|security check|challenge|puzzle)|press (?:and|&) hold"
    r"|enable javascript and cookies|you have been blocked|think (?:that )?you (?:are|were|might be) a (?:ro)?bot"
    r"|review the security of your connection|are you a (?:robot|human)|really you sending",
    talk=r"captcha|\b(?:ro)?bots?\b|human|automat|javascript|cookies|browser|\bip\b|network|security|verif|ray id"
    r"|traffic|request|block|redirect|few seconds|malware|virus|try again|access|reference|site owner|\bcheck",
)
_LOGIN = _Wall(
    "login wall",
    label=rf"(?:please |member |user )?(?:{_SIGN_IN}|register)(?: or \w+(?: \w+)?| required| to \w+(?: \w+){{0,3}})?"
    r"|members only|(?:authentication|registration) required",
    claim=rf"you (?:must|need to|have to|will need to) (?:be )?(?:an? )?(?:{_SIGN_IN}|register|member)"
    rf"|(?:{_SIGN_IN}|register|create an? (?:free )?account)\b[^.]{{0,50}} to (?:continue|view|see|read|access|keep)"
    rf"|{_CONTENT} {_IS_ONLY_FOR}(?:registered|members|{_SIGN_IN})|forgot(?:ten)? (?:your )?password"
    rf"|please {_SIGN_IN}|you are not {_SIGN_IN}",
    talk=rf"{_SIGN_IN}|password|account|regist|member|user ?name|e-?mail|remember me|terms|privacy|permission|\bjoin",
)
_PAYWALL = _Wall(
    "paywall",
    label=r"subscribe(?: now| today| to (?:read|continue|keep)(?: \w+){0,3})?|subscribers? only|subscription required",
    claim=r"subscri\w+\b[^.]{0,50} to (?:continue|keep reading|read|unlock|access|get (?:full|unlimited))"
    r"|to (?:continue|keep) reading\b[^.]{0,50}subscri|already (?:a subscriber|subscribed|have a subscription)"
    rf"|{_CONTENT} {_IS_ONLY_FOR}subscribers"
    r"|you(?:'ve| have) (?:reached|read|used)\b[^.]{0,40}(?:limit|free (?:article|stor))",
    talk=rf"subscri|unlimited|\baccess\b|cancel|(?:per|a|/) ?(?:week|month|year)\b|trial|{_SIGN_IN}|journalism"
    r"|newsletter|\boffer|digital|premium|exclusive|\bapps?\b|\bplans?\b|archive|billed|ad-free",
)
_PARKED = _Wall(
    "parked domain",
    label=r"parked domain|domain (?:parking|for sale|parked|expired)|buy this domain",
    claim=r"(?:this|the) domain(?: name)?(?: [\w.-]+\.[a-z]{2,})? (?:is|was|has|may|might)\b[^.]{0,30}"
    r"(?:for sale|parked|registered|expired|available)|(?:buy|purchase|get|own|about|interested in) this domain"
    r"|parked (?:free|by|with|at|courtesy)\b[^.]{0,40}(?:\.com|domain|regist)|future home of [\w-]+\.[a-z]{2,}",
    talk=r"domain|\boffer|\bbuy|purchas|\bprice|transfer|escrow|broker|related (?:searches|links)|sponsored|hosting"
    r"|regist|payment|\bowner|inquir|enquir|advertis",
)
_NO_RESULTS = _Wall(
    "no results",
    label=r"(?:no|0) (?:search )?(?:results|matches|posts|items|products)(?: (?:were )?found)?(?: for .*)?"
    r"|search(?: results)?|search results for\b.*|you searched for\b.*",
    claim=r"your (?:search|query)\b[^.]{0,80}(?:(?:did not|didn't) (?:match|return|find)"
    r"|(?:returned|found|yielded|gave|produced|matched) (?:no|0|nothing))|nothing matche[ds] your"
    r"|^\W*(?:sorry\W+)?(?:but )?(?:there (?:are|were) |we found )?(?:no|0) (?:search )?"
    r"(?:results?|matches|posts|items|products|articles) (?:(?:were|was) )?(?:found|for|match)"
    r"|we (?:could not|couldn't|did not|didn't|can't|(?:are|were) (?:unable|not able) to)"
    r" find any(?:thing| results| matches)",
    talk=r"search|result|keyword|spell|\btry\b|\bterms?\b|\bwords\b|filter|suggestion|browse|categor|home ?page",
)


def check_page(labels: Sequence[str], text: str) -> Drop | None:
    """The labels are the page's title, its parts and its first heading. All are in lower case."""
    if len(text) > _LONGEST:
        return None
    sentences = _SENTENCE.findall(_QUOTATION.sub("x", text))  # an article may quote such a page
    size = max(sum(map(len, sentences)), 1)
    for wall in (_ROBOT_CHECK, _PAYWALL, _LOGIN, _PARKED, _NO_RESULTS):
        claims = [sentence for sentence in sentences if re.search(wall.claim, sentence)]
        label = next((label for label in labels if re.fullmatch(rf"(?:{wall.label})\W*", label)), None)
        # A guide to logging in talks the same way, but its claims are a small part of it.
        if sum(map(len, claims)) >= _LEAST_CLAIMED * size or (label and (claims or size < _LONGEST_WITHOUT_A_CLAIM)):
            talk = sum(len(sentence) for sentence in sentences if sentence in claims or re.search(wall.talk, sentence))
            if talk >= size * (_LEAST_UNDER_A_LABEL if label and claims else _LEAST_SHARE):
                return Drop(Reason.DEAD_PAGE, f"{wall.name}: {(label or claims[0]).strip()[:100]}")
    return None
