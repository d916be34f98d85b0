"""The field names of speech services and chat exports. To support another program, add its names here.

Names are compared in lower case, without punctuation. Within a tuple, an earlier name has priority.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any


def _split_names(names: str) -> tuple[str, ...]:
    return tuple(names.split())


DOCUMENT = _split_names("document article dialogue report")
WORD = _split_names("punctuatedword word")
TEXT = (
    *DOCUMENT,
    *_split_names("text transcript display displaytext content contents body message msg utterance sentence caption"),
    *_split_names("messagetext messagebody plaintext transcription speech line utf8"),
    *WORD,
    "value",
)
CHAT_TEXT = _split_names("message msg utterance messagetext messagebody")
"""The names in TEXT that a table of documents does not use."""
CHAT_SPEAKER = _split_names("userprofile sendername senderfullname senderdisplayname imdisplayname fromname")
VOICE = _split_names(
    """speakername speakerdisplayname speaker speakerlabel speakerid speakertag spk participantname participant
    participantrole"""
)
SPEAKER = (
    *VOICE[:2],
    *CHAT_SPEAKER,
    *VOICE[2:],
    *_split_names(
        "displayname sender from authorname author username user u creator nickname nick name who personemail role"
    ),
    *_split_names("botprofile authorid userid senderid fromid users"),
)
PERSON_NAME = _split_names(
    "realname displayname nickname globalname fullname speakername name username user application label email id"
)
"""The fields of a nested author object."""
PERSON_ID = _split_names("id userid speakerid speaker label")
PERSON_LISTS = _split_names("speakers users members participants mentions")

START = _split_names(
    """start starttime startms starttimems startmilliseconds startseconds startsec starts startoffset starttimestamp
    audiostarttime begin begintime beginoffsetmillis offsetinticks offsetmilliseconds offsetms offset ts timestamp
    timestampms originserverts datetime createdat createddatetime createddate created createtime sentat sent
    messagedate originalarrivaltime date time dateunixtime timecode tstartms in from"""
)
END = _split_names(
    """end endtime endms endtimems endmilliseconds endseconds endsec ends endoffset endtimestamp audioendtime endts
    endoffsetmillis stop stoptime out to"""
)
DURATION = _split_names("durationinticks durationmilliseconds durationms ddurationms duration dur")
INTERVAL = _split_names("timestamps timestamp timecode time")
"""A start and an end in one field: a pair, a range, or an object with `from` and `to`."""
AUDIO_CHANNEL = _split_names("channel channeltag channellabel")

ALTERNATIVES = _split_names("alternatives nbest")
"""Hypotheses for one utterance, best first."""
TURN_LISTS = _split_names(
    """messages messagelist utterances segments audiosegments transcription transcript chunks monologues paragraphs
    phrases recognizedphrases turns conversation conversations chat"""
)
PART_LISTS = _split_names("sentences words elements terms tokens segs")
"""The parts of one turn, which inherit its speaker."""
REPLY_LISTS = _split_names("replies")
IGNORED = _split_names("attachments embeds reactions mentions metadata summary entities chapters translations")

CONVERSATION_ID = _split_names(
    """conversationid chatid meetingid callid sessionid recordingid dialogueid dialogid episodeid videoid roomid
    channelname channelid chatname chatsession conversation meeting recording episode audiofile filename file"""
)
CHAT_MARKERS = frozenset(
    (*CHAT_SPEAKER[:2], *_split_names("ts clientmsgid threadts fromid reactions embeds chatid roomid"))
)
"""Fields that a chat export has, and a table of articles or tickets does not."""
SEGMENT_DETAILS = frozenset(_split_names("id segmentid uuid displaytime language type words tokens"))
REQUEST_MARKERS = (
    *DOCUMENT,
    *_split_names("targets reference summary highlights abstract length title headline subject url rating stars"),
)
"""Fields of a row that is a document by itself."""

KIND = _split_names("subtype type messagetype")
SYSTEM_KINDS = frozenset(
    _split_names(
        """service system systemeventmessage channeljoin channelleave groupjoin groupleave channeltopic channelpurpose
        channelname channelarchive pinneditem botadd botremove tombstone guildmemberjoin recipientadd recipientremove
        channelpinnedmessage channelnamechange channeliconchange threadcreated audioevent"""
    )
)
UNKNOWN_SPEAKERS = frozenset(["UU"])

_PUNCTUATION = re.compile(r"[\W_]+")


@lru_cache(maxsize=4096)
def normalize_key(key: str) -> str:
    return _PUNCTUATION.sub("", key.casefold())


def normalize_fields(record: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the fields of `record` that have a value, by normalized name."""
    return {normalize_key(str(key)): value for key, value in record.items() if value not in (None, "", [], {})}


def find_key(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    return next(filter(fields.__contains__, names), None)


def get_field(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return fields.get(find_key(fields, names) or "")
