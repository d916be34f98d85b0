"""The thresholds of the PDF reader. A length in ems is a multiple of the font size."""

import attrs

from ctrlkit import option


@attrs.frozen
class VisibilityConfig:
    """Detection of hidden text. A contrast is a difference in one color channel, from 0 to 255."""

    pixels_per_point: float = option(1.5, "the resolution at which a page is rendered")
    max_pixels: int = option(16_000_000, "a larger page is rendered at a lower resolution")
    min_contrast: int = option(20, "the contrast with its background at which text is visible")
    min_print_contrast: int = option(80, "the contrast at which an image may show print")
    min_font_points: float = option(2.0, "smaller text is hidden")
    max_layer_count: int = option(4, "the maximum number of renderings that separate overlapping text")
    max_plain_brightness: int = option(160, "a page with only darker text and hairlines is not rendered")
    max_hairline_points: float = option(2.0, "a path of at most this width cannot hide text")


@attrs.frozen
class ScanConfig:
    """Detection of scanned pages and their OCR layers. A stamp is text that was added to a scan."""

    min_image_coverage: float = option(0.3, "the fraction of a scanned page that images cover")
    min_print_fraction: float = option(0.4, "the fraction of an OCR layer's characters that are over print")
    max_stamp_characters: int = option(300, "the visible characters of a page that has an OCR layer")
    max_stamp_words: int = option(50, "the images of a page with more words are not classified")
    max_body_stamp_words: int = option(5, "the words outside the margins of a scan with no detected print")
    min_paper_brightness: int = option(130, "the median brightness of paper, from 0 to 255")
    paper_tolerance: int = option(35, "the deviation from that median that still counts as paper")
    min_paper_fraction: float = option(0.5, "an image with a smaller fraction of paper is a picture")
    min_color_chroma: int = option(70, "the range of its channels at which a pixel is colored")
    max_color_fraction: float = option(0.03, "an image with no print and more colored pixels is a picture")
    min_page_coverage: float = option(0.7, "an image with no print and less coverage is a picture")
    strip_count: int = option(4, "the vertical strips in which lines of print are detected")
    min_strokes_per_strip: int = option(10, "the ink runs in a pixel row of a line of print")
    min_line_count: int = option(5, "the lines in one strip at which an image is print")
    min_line_points: int = option(2, "the minimum height of such a line")
    max_line_points: int = option(24, "the maximum height of such a line")


@attrs.frozen
class FragmentConfig:
    """Grouping of characters into fragments."""

    max_rule_points: float = option(4.0, "a path of at most this thickness is a rule")
    descent_ems: float = option(0.2, "the part of a fragment's box that is below the baseline")
    min_gap_ems: float = option(0.8, "the gap that separates two fragments")
    min_box_gap: float = option(0.6, "that gap in character box heights, which are up to 1.4 ems")
    max_unordered_gap_ems: float = option(0.45, "that gap for text drawn out of order, such as a margin note")
    line_number_gap_ratio: float = option(0.75, "scales the gap after text that may be a line number")
    min_space_ems: float = option(0.13, "the gap at which a space is inserted between merged fragments")
    max_superscript_ems: float = option(0.85, "the font size of a superscript, relative to the preceding text")
    min_rise_ems: float = option(0.15, "the height of a superscript's baseline above that text's")
    strike_band_ems: tuple[float, ...] = option((0.15, 0.5), "the height range of a strikeout above the baseline")
    max_skew_radians: float = option(0.25, "text at a greater angle to the page is a watermark or a label")
    min_vertical_steps: int = option(20, "a page needs more character steps than this to be read as vertical text")
    min_vertical_fraction: float = option(0.7, "the fraction of downward character steps in vertical text")
    min_rtl_space_gap: float = option(0.07, "the gap of a space in right-to-left text, in character box heights")


@attrs.frozen
class ColumnConfig:
    """Detection of columns of prose, and reading order."""

    max_sorted_fragments: int = option(3000, "sorting takes quadratic memory, so a page with more is unsorted")
    max_gutter_count: int = option(6, "the most frequent left edges that are tested as gutters")
    min_line_words: int = option(3, "the median word count of a line of prose")
    min_sentence_words: int = option(5, "the word count of a line that is a whole sentence")
    min_continuation_ratio: float = option(0.3, "the fraction of line breaks in prose that are inside a sentence")
    min_width_ratio: float = option(0.3, "the width of the narrower column, relative to the wider")
    min_section_gap_ems: float = option(0.4, "what a gap between sections adds to the usual one between lines")
    min_wide_gutter_ems: float = option(1.5, "a gutter of this width cannot be a word space")
    min_lines_at_narrow_gutter: int = option(4, "the lines that each column needs beside a narrower gutter")


@attrs.frozen
class CellConfig:
    """Detection of table rows and their cells."""

    max_lines: int = option(8, "the maximum line count of a cell")
    min_gap_ems: float = option(0.95, "the gap between two cells")
    min_isolated_gap_ems: float = option(2.5, "that gap in a row that is aligned with no neighboring row")
    max_misalignment_points: int = option(2, "the distance within which the edges of cells are aligned")
    max_leading_ems: float = option(0.7, "the gap between the lines of a cell")
    max_word_space_ems: float = option(4.0, "the widest space of a justified line")
    space_tolerance_ems: float = option(0.1, "the variation among the spaces of a justified line")
    max_sentence_space_ems: float = option(1.9, "the gap after a sentence: two or three typewriter spaces")


@attrs.frozen
class ParagraphConfig:
    """Grouping of lines into paragraphs and headings."""

    min_heading_ems: float = option(1.12, "the font size of a heading, relative to the body's")
    max_heading_words: int = option(20, "a longer text in a large font is a paragraph")
    max_step_ratio: float = option(1.25, "the baseline distance in a paragraph, relative to the usual one")
    min_step_ems: float = option(1.15, "the lower bound of that usual distance")
    min_width_ratio: float = option(0.7, "a line under this fraction of the usual width ends its paragraph")


@attrs.frozen
class MarginConfig:
    """Removal of running heads, page numbers, line numbers and footnotes."""

    height_fraction: float = option(0.12, "the top and the bottom margin, each as a fraction of the page")
    edge_row_count: int = option(3, "the first and last rows of a page that may be running heads")
    min_running_fraction: float = option(0.4, "the pages with a running head; facing pages may have two heads")
    max_footnote_ems: float = option(0.9, "the font size of a footnote, relative to the body's")
    line_number_steps: tuple[int, ...] = option((1, 2, 3, 4, 5, 10), "the intervals at which lines may be numbered")
    min_row_ratio: float = option(0.35, "the rows of text per counted line, if every line has a number")
    min_sparse_row_ratio: float = option(0.65, "that minimum if the interval is greater than 1")
    max_row_ratio: float = option(1.25, "the maximum rows of text per counted line")
    min_continuation_ratio: float = option(0.25, "the fraction of numbered lines that end inside a sentence")
    min_pleading_lines: int = option(20, "the line numbers of a court paper, which numbers blank lines too")
    min_prefixed_lines: int = option(4, "the run of consecutive numbers that only a space separates from text")


VISIBILITY = VisibilityConfig()
SCANS = ScanConfig()
FRAGMENTS = FragmentConfig()
COLUMNS = ColumnConfig()
CELLS = CellConfig()
PARAGRAPHS = ParagraphConfig()
MARGINS = MarginConfig()
