"""Finding the end of binary chain and nnet2 discriminative examples, which are only passed on."""

from egsflow.kaldi.egs import discriminative, nnet2, nnet3
from egsflow.kaldi.io.token_readers import BinaryReader, FormatError
from egsflow.kaldi.labels import fst


def _accept(reader: BinaryReader, token: bytes) -> bool:
    """Consume an optional token. What stands there otherwise need not be a token."""
    start = reader.position
    if reader.take(len(token) + 1) == token + b" ":
        return True
    reader.position = start
    return False


def skip_chain_example(reader: BinaryReader) -> None:
    reader.expect(b"<Nnet3ChainEg>")
    discriminative.read_inputs(reader)
    for _ in range(reader.count()):
        reader.expect(b"<NnetChainSup>")
        reader.name()
        nnet3.read_indexes(reader)
        _skip_chain_supervision(reader)
        if _accept(reader, b"<DW2>"):
            reader.vector()
        elif _accept(reader, b"<DW>"):
            reader.octets()
        reader.expect(b"</NnetChainSup>")
    reader.expect(b"</Nnet3ChainEg>")


def _skip_chain_supervision(reader: BinaryReader) -> None:
    reader.expect(b"<Supervision>")
    _, num_sequences, _ = discriminative.read_weight_and_sizes(reader)
    reader.expect(b"<LabelDim>")
    reader.count()
    is_end_to_end = reader.take(1) if _accept(reader, b"<End2End>") else b"F"
    if is_end_to_end == b"T":
        reader.expect(b"<Fsts>")
        for _ in range(num_sequences):
            fst.skip_compact_acceptor(reader)
        reader.expect(b"</Fsts>")
    elif is_end_to_end == b"F":
        fst.skip_compact_acceptor(reader)
    else:
        raise FormatError("expected T or F after <End2End>")
    if _accept(reader, b"<AlignmentPdfs>"):
        reader.integers()
    reader.expect(b"</Supervision>")


def skip_nnet2_discriminative_example(reader: BinaryReader) -> None:
    reader.expect(b"<DiscriminativeNnetExample>", b"<Weight>")
    reader.real()
    reader.expect(b"<NumAli>")
    reader.integers()
    fst.skip_lattice(reader, fst.COMPACT_LATTICE)
    nnet2.read_inputs(reader)
    reader.expect(b"</DiscriminativeNnetExample>")
