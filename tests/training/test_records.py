"""TFRecord framing, against TensorBoard's own writer."""

import io

from tensorboard.summary.writer.record_writer import RecordWriter

from pursuitnet.training.records import encode_record, read_records

RECORDS = [b"", b"123456789", bytes(range(256)) * 3]


def test_records_equal_tensorboards():
    file = io.BytesIO()
    for record in RECORDS:
        RecordWriter(file).write(record)
    assert b"".join(map(encode_record, RECORDS)) == file.getvalue()


def test_reading_stops_at_a_truncated_record(tmp_path):
    (tmp_path / "events").write_bytes(b"".join(map(encode_record, RECORDS))[:-1])
    assert list(read_records(tmp_path / "events")) == RECORDS[:2]
