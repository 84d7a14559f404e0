"""Language codes: two letters where a language has them, else ISO 639-3, and a script if it is not the usual one."""

from webtext.curate.document import UNDETERMINED


def _pairs(table: str) -> dict[str, str]:
    return {pair[:3]: pair[4:] for pair in table.split()}


# ISO 639-3 to ISO 639-1.
TWO_LETTERS = _pairs(
    "aar:aa abk:ab afr:af aka:ak amh:am ara:ar arg:an asm:as ava:av ave:ae aym:ay aze:az bak:ba bam:bm bel:be ben:bn "
    "bis:bi bod:bo bos:bs bre:br bul:bg cat:ca ces:cs cha:ch che:ce chu:cu chv:cv cor:kw cos:co cre:cr cym:cy dan:da "
    "deu:de div:dv dzo:dz ell:el eng:en epo:eo est:et eus:eu ewe:ee fao:fo fas:fa fij:fj fin:fi fra:fr fry:fy ful:ff "
    "gla:gd gle:ga glg:gl glv:gv grn:gn guj:gu hat:ht hau:ha hbs:sh heb:he her:hz hin:hi hmo:ho hrv:hr hun:hu hye:hy "
    "ibo:ig ido:io iii:ii iku:iu ile:ie ina:ia ind:id ipk:ik isl:is ita:it jav:jv jpn:ja kal:kl kan:kn kas:ks kat:ka "
    "kau:kr kaz:kk khm:km kik:ki kin:rw kir:ky kom:kv kon:kg kor:ko kua:kj kur:ku lao:lo lat:la lav:lv lim:li lin:ln "
    "lit:lt ltz:lb lub:lu lug:lg mah:mh mal:ml mar:mr mkd:mk mlg:mg mlt:mt mon:mn mri:mi msa:ms mya:my nau:na nav:nv "
    "nbl:nr nde:nd ndo:ng nep:ne nld:nl nno:nn nob:nb nor:no nya:ny oci:oc oji:oj ori:or orm:om oss:os pan:pa pli:pi "
    "pol:pl por:pt pus:ps que:qu roh:rm ron:ro run:rn rus:ru sag:sg san:sa sin:si slk:sk slv:sl sme:se smo:sm sna:sn "
    "snd:sd som:so sot:st spa:es sqi:sq srd:sc srp:sr ssw:ss sun:su swa:sw swe:sv tah:ty tam:ta tat:tt tel:te tgk:tg "
    "tgl:tl tha:th tir:ti ton:to tsn:tn tso:ts tuk:tk tur:tr twi:tw uig:ug ukr:uk urd:ur uzb:uz ven:ve vie:vi vol:vo "
    "wln:wa wol:wo xho:xh yid:yi yor:yo zha:za zho:zh zul:zu"
)
# Varieties that go by the code of their whole language. langdetect's "no" is mostly Bokmål.
_MEMBERS = _pairs(
    "acm:ar acq:ar aeb:ar ajp:ar apc:ar arb:ar ars:ar ary:ar arz:ar als:sq ayr:ay azb:az azj:az cmn:zh ekk:et fil:tl "
    "fuv:ff gaz:om gug:gn khk:mn kmr:ku knc:kr lvs:lv nob:no npi:ne ory:or pbt:ps pes:fa plt:mg prs:fa quy:qu swh:sw "
    "twi:ak uzn:uz ydd:yi zsm:ms"
)
# langdetect's names for the two kinds of Chinese.
CHINESE = {"Hans": "zh-cn", "Hant": "zh-tw"}


def language_of(name: str) -> str:
    """Return the code of an ISO 639-3 language.

    >>> language_of("deu"), language_of("arz"), language_of("ceb"), language_of("zxx")
    ('de', 'ar', 'ceb', 'und')
    """
    if name == "zxx":  # no language at all
        return UNDETERMINED
    return _MEMBERS.get(name) or TWO_LETTERS.get(name, name)
