"""The types of file that a folder's listing takes for audio. Decoding goes by content."""

_LOSSLESS = b".wav .wave .bwf .rf64 .w64 .flac .sph .nist .aif .aiff .aifc .au .caf .wv .ape .tta"
_LOSSY = b".mp3 .mp2 .mpga .ogg .oga .opus .spx .m4a .m4b .aac .wma .amr .awb .ac3 .mka .weba .3ga"
_VIDEO = b".mp4 .m4v .mov .3gp .3gpp .3g2 .webm .mkv .avi .flv .wmv .ogv .mpg .mpeg"

SUFFIXES = (*_LOSSLESS.split(), *_LOSSY.split(), *_VIDEO.split())
