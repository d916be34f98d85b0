"""E-mail threads, as mail programs quote them in several languages."""

from email.message import EmailMessage

import pytest

from support import parse_document

EXPECTED = [("Mira Holt", "The oven arrives."), ("Jon van Ek", "I am away."), ("Pia Lund", "I will sign.")]
ATTRIBUTIONS = {
    "gmail": "On Mon, Mar {day}, 2026 at 5:02\u202fPM {name} <{address}> wrote:",
    "gmail, wrapped": "On Mon, {day} Mar 2026 at 17:02, {name} <\n{address}>\nwrote:",
    "gmail, german": "Am Mo., {day}. März 2026 um 17:02 Uhr schrieb {name} <{address}>:",
    "gmail, german, name first": "{name} <{address}> schrieb am Mo., {day}. März 2026,\n17:02:",
    "gmail, french": "Le lun. {day} mars 2026 à 17:02, {name} <{address}> a écrit :",
    "gmail, spanish": "El lun, {day} mar 2026 a las 17:02, {name} (<{address}>) escribió:",
    "gmail, polish": "pon., {day} mar 2026 o 17:02 {name} <{address}> napisał(a):",
    "gmail, dutch": "Op ma {day} mrt 2026 om 17:02 schreef {name} <{address}>:",
    "gmail, russian": "пн, {day} мар. 2026 г. в 17:02, {name} <{address}>:",
    "gmail, japanese": "2026年3月{day}日(月) 17:02 {name} <{address}>:",
    "gmail, chinese": "{name} <{address}> 于2026年3月{day}日周一 17:02写道：",
    "thunderbird, german": "Am {day}.03.26 um 17:02 schrieb {name}:",
    "thunderbird, german, name first": "{name} schrieb am {day}.03.2026 um 17:02:",
    "thunderbird, polish": "W dniu {day}.03.2026 o 17:02, {name} pisze:",
    "apple, polish": "Wiadomość napisana przez {name} <{address}> w dniu {day}.03.2026, o godz. 17:02:",
    "yahoo, german": "Am Montag, {day}. März 2026 um 17:02:11 MEZ hat {name} <{address}> Folgendes geschrieben:",
    "no date": "{name} <{address}> writes:",
}
HEADER_BLOCKS = {
    "german": "Von: {name} <{address}>\nGesendet: Montag, {day}. März 2026 17:02\nAn: Team\nBetreff: AW: Ofen",
    "german, bold": "*Von:* {name} <{address}>\n*Gesendet:* {day}.03.2026 17:02\n*An:* Team\n*Betreff:* Ofen",
    "german, wrapped recipients": "-----Ursprüngliche Nachricht-----\nVon: {name} [mailto:{address}]\n"
    "Gesendet: Montag, {day}. März 2026 17:02\nAn: Al <al@example.org>; Bo\n<bo@example.org>\nWichtigkeit: Hoch\nBetreff: Ofen",
    "french": "De : {name} <{address}>\nEnvoyé : lundi {day} mars 2026 17:02\nÀ : Team\nObjet : RE: Four",
    "spanish": "De: {name} <{address}>\nEnviado el: lunes, {day} de marzo de 2026 17:02\nPara: Team\nAsunto: Horno",
    "dutch": "Van: {name} <{address}>\nVerzonden: maandag {day} maart 2026 17:02\nAan: Team\nOnderwerp: Oven",
    "polish": "-----Wiadomość oryginalna-----\nOd: {name}\nWysłano: {day} marca 2026 17:02\nDo: Team\nTemat: Piec",
    "japanese": "差出人: {name} <{address}>\n送信日時: 2026年3月{day}日 17:02\n宛先: Team\n件名: Oven",
    "thunderbird, forwarded": "-------- Weitergeleitete Nachricht --------\nBetreff: \tOfen\n"
    "Datum: \tMon, {day} Mar 2026 17:02:00 +0100\nVon: \t{name} <{address}>\nAn: \tTeam",
}
MIRA = {"name": "Mira Holt", "address": "mira@example.org", "day": 10}
JON = {"name": "Jon van Ek", "address": "jon@example.org", "day": 11}


def quote_lines(text):
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


def get_turns(document):
    return [(sentence.speaker, sentence.text) for sentence in document.sentences if sentence.block.kind != "heading"]


def build_eml(body, subtype="plain"):
    message = EmailMessage()
    message["From"], message["Date"] = "Pia Lund <pia@example.org>", "Thu, 12 Mar 2026 08:00:00 +0000"
    message["Subject"] = "Oven"
    message.set_content(body, subtype=subtype)
    return message.as_bytes()


@pytest.mark.parametrize("client", ATTRIBUTIONS)
def test_attribution_names_the_quoted_sender(parse_file, client):
    template = ATTRIBUTIONS[client]
    inner = f"I am away.\n\n{template.format(**MIRA)}\n{quote_lines('The oven arrives.')}"
    document = parse_file("thread.eml", build_eml(f"I will sign.\n\n{template.format(**JON)}\n\n{quote_lines(inner)}"))
    assert get_turns(document) == EXPECTED
    assert not set("@>") & set(document.text)


@pytest.mark.parametrize("locale", HEADER_BLOCKS)
def test_header_block_names_the_quoted_sender(parse_file, locale):
    jon, mira = (HEADER_BLOCKS[locale].format(**sender) for sender in (JON, MIRA))
    body = f"I will sign.\n\n{jon}\n\nI am away.\n\n{mira}\n\nThe oven arrives."
    assert get_turns(parse_file("thread.eml", build_eml(body))) == EXPECTED
    assert get_turns(parse_document(body)) == [*EXPECTED[:2], (None, "I will sign.")]


@pytest.mark.parametrize("locale", ["german", "german, bold", "french", "dutch", "polish"])
def test_pasted_mails_are_sorted_by_date(locale):
    mails = [
        f"{HEADER_BLOCKS[locale].format(**sender)}\n\n{text}"
        for sender, (_, text) in zip((MIRA, JON), EXPECTED, strict=False)
    ]
    assert (
        get_turns(parse_document("\n\n".join(mails)))
        == get_turns(parse_document("\n\n".join(mails[::-1])))
        == EXPECTED[:2]
    )


def test_html_reply_credits_the_text_after_a_blockquote_to_its_sender(parse_file):
    attribution = ATTRIBUTIONS["thunderbird, german"]
    body = (
        f"<div>{attribution.format(**JON)}</div><blockquote><p>I am away.</p><div>{attribution.format(**MIRA)}</div>"
        "<blockquote><p>The oven arrives.</p></blockquote></blockquote><p>I will sign.</p>"
    )
    assert get_turns(parse_file("thread.eml", build_eml(body, "html"))) == EXPECTED


def test_sender_name_may_be_in_lower_case():
    text = "Fine.\n\nOn 3/2/26 9:00 AM, jon wrote:\n> Away.\n> Am Montag, den 02.03.2026, 08:00 +0100 schrieb mira h:\n>> Hi."
    assert get_turns(parse_document(text)) == [("mira h", "Hi."), ("jon", "Away."), (None, "Fine.")]


def test_one_person_has_one_name():
    senders = ['"Holt, Mira" <mira@example.org>', "Jon Ek", "Mira Holt", "Jon Ek", "mira@example.org"]
    text = "\n\n".join(f"From: {sender}\nTo: Team\n\nIt is fine." for sender in senders)
    assert parse_document(text).speakers == ["Mira Holt", "Jon Ek"]


def test_wrapped_german_reply_keeps_whole_sentences():
    text = (
        "Hallo Jon,\nder neue Ofen für die Backstube kostet nach dem Angebot ca.\n4 Mio. Euro und kommt am 3. Mai.\n\n"
        "Am 10.03.26 um 17:02 schrieb Jon Ek:\n> Was kostet der neue Ofen für die große\n> backende Abteilung?"
    )
    assert get_turns(parse_document(text)) == [
        ("Jon Ek", "Was kostet der neue Ofen für die große backende Abteilung?"),
        (None, "Hallo Jon,"),
        (None, "der neue Ofen für die Backstube kostet nach dem Angebot ca. 4 Mio. Euro und kommt am 3. Mai."),
    ]
