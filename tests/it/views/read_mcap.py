"""Prints each topic of an MCAP file as JSON: its schema, its times, and its last message."""

import json
import sys

from google.protobuf.json_format import MessageToDict
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory

topics = {}
with open(sys.argv[1], "rb") as file:
    reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
    for schema, channel, message, decoded in reader.iter_decoded_messages():
        assert decoded.timestamp.ToNanoseconds() == message.log_time
        topic = topics.setdefault(channel.topic, {"schema": schema.name, "times": []})
        topic["times"].append(message.log_time)
        topic["last"] = MessageToDict(decoded)
print(json.dumps(topics))
