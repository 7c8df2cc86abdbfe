"""A reader for each known format, and `generic` for all other tables.

A known format's reader returns a `Layout` if it recognises the file's signature, and otherwise
None. It raises `NoTracksError` for an auxiliary file of its tool that has no tracks.
"""

from pursuitnet.tracks.formats import (
    braid,
    deeplabcut,
    dltdv,
    ethovision,
    idtracker,
    motive,
    sleap,
    trackmate,
    trex,
    vicon,
)

TABLE_READERS = [
    deeplabcut.read_table,
    sleap.read_table,
    idtracker.read_table,
    trex.read_table,
    trackmate.read_table,
    dltdv.read_table,
    braid.read_table,
    ethovision.read_table,
    motive.read_table,
    vicon.read_table,
]
HDF5_READERS = [sleap.read_hdf5, idtracker.read_hdf5]
