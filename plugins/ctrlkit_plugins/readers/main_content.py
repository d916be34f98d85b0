"""Selects a web page's article. A class name alone never removes prose from within it."""

import re
from collections.abc import Iterator
from typing import Any

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.config import WEB
from ctrlkit_plugins.readers.visibility import remove_nodes

LANDMARK_SELECTOR = (
    "nav, aside, footer, dialog, body > header, [role=navigation], [role=banner], [role=contentinfo], "
    "[role=complementary], [role=dialog], [role=search]"
)
INTERFACE_SELECTOR = (
    "label[for], .noprint, .no-print, .headerlink, .skip-link, "
    # MediaWiki
    ".mw-editsection, .mw-indicators, .mw-jump-link, .mw-portlet, .mw-cite-backlink, .vector-dropdown, .vector-menu, "
    ".navbox, .hatnote, .ambox, .catlinks, .printfooter, #coordinates, #siteSub, #contentSub, #jump-to-nav, "
    "#mw-navigation, #mw-panel, #toc, "
    # DokuWiki
    ".docInfo, .pageId, #dw__toc"
)
HEADING_SELECTOR = "h1, h2, h3, h4, h5, h6"
_SITE_NAMES = "cookies?|consent|sidebar|newsletter|advert(?:isement)?s?|ads?|breadcrumbs?|navbar|footer|comments"
_LAYOUT_WORDS = (
    "site|page|main|left|right|top|bottom|area|bar|banner|notice|box|list|section|signup|slot|wrap(?:per)?|container"
)
_SITE_NAME = re.compile(
    rf"(?:^|\s)(?:(?:{_LAYOUT_WORDS})[_-]+)*(?:{_SITE_NAMES})(?:[_-]+(?:{_LAYOUT_WORDS}|{_SITE_NAMES}))*(?:$|\s)", re.I
)
"""A whole class name for a part of the site, as "cookie-banner" is and "cookie-recipe" is not."""
_WIDGET_NAME = re.compile(
    rf"(?:^|[\s_-])(?:{_SITE_NAMES}|related|share|sharing|social|promo|menu|nav|navigation|tags|toolbar|languages?)(?:$|[\s_-])",
    re.I,
)


def select_main_content(page: Any, control_ids: set[int]) -> list[Any]:
    """Remove what is not the article from `page`, and return the article's elements in order.

    Args:
        page: The parsed page, without hidden elements.
        control_ids: The `mem_id` of each element that held a button or an input field.
    """
    max_length = WEB.max_landmark_fraction * _count_characters(page.body)
    remove_nodes([node for node in page.css(INTERFACE_SELECTOR) if _count_characters(node) < max_length])
    headline = _find_headline(page)
    remove_nodes([node for node in page.css(LANDMARK_SELECTOR) if _is_landmark(node, max_length)])
    root = page.css_first("main, [role=main]")
    root = root if root and _count_characters(root) else page.body
    _remove_named_elements(root, control_ids)
    # A list of articles, such as a forum's posts, is read whole.
    articles = [node for node in root.css("article:not(article article)") if not _is_teaser(node)]
    if len(articles) == 1 and _count_characters(articles[0]) >= WEB.min_article_fraction * _count_characters(root):
        root = articles[0]
    if root.css_first("h1"):
        return [root]
    return [*(node for node in headline if root.mem_id not in _list_ancestor_ids(node)), root]


def _find_headline(page: Any) -> list[Any]:
    """Return the page's last `h1` that is not a logo, and the paragraphs that directly follow it."""
    headings = (node for node in reversed(page.css("h1:not(nav *, aside *, footer *, dialog *)")) if not _is_link(node))
    nodes, node = list[Any](), next(headings, None)
    while node and (not nodes or node.tag in ("p", "h2") or not node.is_element_node):
        nodes += [node] if node.is_element_node else []
        node = node.next
    return nodes


def _is_landmark(node: Any, max_length: float) -> bool:
    if node.tag == "nav":
        return True
    if node.tag == "footer" and node.parent.tag in ("blockquote", "figure"):
        return False
    is_in_article = any(ancestor.tag == "article" for ancestor in _list_ancestors(node))
    if node.tag == "aside" and is_in_article and _measure_link_density(node) < WEB.min_link_density:
        return False
    return _count_characters(node) < max_length


def _remove_named_elements(root: Any, control_ids: set[int]) -> None:
    candidates = root.css(":is(div, ul, ol, section, aside, form):is([class], [id])")
    named = [node for node in candidates if node.mem_id != root.mem_id and _WIDGET_NAME.search(_get_class_and_id(node))]
    max_length = WEB.max_widget_fraction * _count_characters(root)
    remove_nodes([node for node in named if _count_characters(node) < max_length and _is_widget(node, control_ids)])
    site_parts = [
        node for node in named if _SITE_NAME.search(_get_class_and_id(node)) and not node.css_first("h1, main")
    ]
    if not site_parts:
        return
    excluded = {node.mem_id for node in site_parts}
    paths = [path for node in root.css("p") if not excluded.intersection(path := _list_ancestor_ids(node))]
    # The body of the article is the innermost element that holds all other paragraphs.
    body_id = next((id_ for first_path in paths[:1] for id_ in first_path if all(id_ in path for path in paths)), None)
    max_length = 2 * max_length * WEB.max_landmark_fraction if paths else max_length

    def is_content(node: Any) -> bool:
        return _is_peer_section(node) or (body_id in _list_ancestor_ids(node) and _is_within_running_text(node))

    remove_nodes([node for node in site_parts if _count_characters(node) < max_length and not is_content(node)])


def _is_widget(node: Any, control_ids: set[int]) -> bool:
    """Whether `node` is a group of links, a form or a label, rather than content."""
    text = node.text().strip()
    if _is_peer_section(node) and _measure_link_density(node) < 2 * WEB.min_link_density:
        return False
    if node.mem_id in control_ids and len(text) < WEB.max_form_characters:
        return True
    has_content = is_closed(text) or any(map(str.isdigit, text)) or node.css_first("td, li")
    is_label = len(text) < WEB.max_label_characters and not has_content and not node.css_first(HEADING_SELECTOR)
    return is_label or _measure_link_density(node) >= WEB.min_link_density or _is_teaser(node)


def _is_teaser(node: Any) -> bool:
    """Whether `node` is short, and has a heading that links to another page."""
    links = node.css(":is(h2, h3, h4) a[href]:not([href^='#']), a[href] :is(h2, h3, h4)")
    return bool(links) and _count_characters(node) < len(links) * WEB.max_form_characters and not node.css_first("h1")


def _is_peer_section(node: Any) -> bool:
    """Whether `node` has a heading like that of an adjacent element of the same type, as a section of a text does."""
    heading = node.css_first(HEADING_SELECTOR)
    siblings = (_find_sibling(node, direction) for direction in ("prev", "next"))
    peers = (
        other
        for other in siblings
        if other and other.tag == node.tag and not _SITE_NAME.search(_get_class_and_id(other))
    )
    return bool(heading) and any(
        (peer_heading := peer.css_first(HEADING_SELECTOR)) and peer_heading.tag == heading.tag for peer in peers
    )


def _is_within_running_text(node: Any) -> bool:
    """Whether `node` holds paragraphs, and directly continues or interrupts the running text."""
    previous, following = (_find_sibling(node, direction) for direction in ("prev", "next"))
    is_continuation = previous and (previous.tag in HEADING_SELECTOR.split(", ") or (following and previous.tag == "p"))
    return bool(is_continuation and node.css_first("p"))


def _find_sibling(node: Any, direction: str) -> Any:
    while (node := getattr(node, direction)) and not node.is_element_node:
        pass
    return node


def _list_ancestors(node: Any) -> Iterator[Any]:
    while node := node.parent:
        yield node


def _list_ancestor_ids(node: Any) -> list[int]:
    return [ancestor.mem_id for ancestor in _list_ancestors(node)]


def _get_class_and_id(node: Any) -> str:
    return f"{node.attributes.get('class') or ''} {node.id or ''}"


def _is_link(node: Any) -> bool:
    return _measure_link_density(node) == 1 or node.parent.tag == "a"


def _measure_link_density(node: Any) -> float:
    return sum(map(_count_characters, node.css("a[href]"))) / max(1, _count_characters(node))


def _count_characters(node: Any) -> int:
    return len(node.text(strip=True))
