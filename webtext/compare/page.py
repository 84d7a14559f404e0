def render(c):
    return ""
