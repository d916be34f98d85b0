"""The built-in section titles, and their translations."""

SUMMARY, DECISIONS, ACTIONS, OPEN, DISAGREEMENTS, DISCUSSION = ENGLISH = (
    "Summary",
    "Decisions",
    "Action items",
    "Open questions",
    "Where the sources disagree",
    "Discussion",
)
TITLES = {
    "en": ENGLISH,
    "fr": (
        "Résumé",
        "Décisions",
        "Actions à mener",
        "Questions ouvertes",
        "Désaccords entre les sources",
        "Discussion",
    ),
    "es": (
        "Resumen",
        "Decisiones",
        "Tareas",
        "Cuestiones abiertas",
        "Discrepancias entre las fuentes",
        "Temas tratados",
    ),
    "de": (
        "Zusammenfassung",
        "Entscheidungen",
        "Aufgaben",
        "Offene Fragen",
        "Widersprüche zwischen den Quellen",
        "Besprochenes",
    ),
    "it": ("Riepilogo", "Decisioni", "Azioni", "Questioni aperte", "Discordanze tra le fonti", "Argomenti trattati"),
    "pt": ("Resumo", "Decisões", "Tarefas", "Questões em aberto", "Divergências entre as fontes", "Assuntos tratados"),
}


def translate_title(language: str, title: str) -> str:
    """Translate a built-in title from any language, falling back to English. Any other title is returned unchanged."""
    indices = (titles.index(title) for titles in TITLES.values() if title in titles)
    return next((TITLES.get(language, ENGLISH)[index] for index in indices), title)
