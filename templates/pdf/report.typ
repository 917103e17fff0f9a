// The PDF's shell. It draws the tree that the chapters were parsed into; only formulas are evaluated.
#let report = json(bytes(sys.inputs.report))
#let sans = "DejaVu Sans"
#let mono = ("DejaVu Sans Mono", sans)
#let (grey, hairline, wash) = (luma(95), 0.4pt + luma(195), luma(244))
#let roles = (finding: rgb("#0072B2"), wrong: rgb("#D55E00"), failure: rgb("#D55E00"), alert: rgb("#E69F00"), guess: rgb("#009E73"))

#set document(title: report.title, author: if report.author == "" { () } else { report.author }, date: none)
#set page(paper: "a4", margin: (x: 2.1cm, y: 2cm))
#set text(font: ("Libertinus Serif", sans), size: 10.5pt, lang: "en", ligatures: false)
#set par(leading: 0.58em, spacing: 0.95em)
#show heading: set text(font: sans)
#show heading: set block(above: 1.7em, below: 0.9em)
#show heading.where(level: 1): set text(size: 15pt)
#show heading.where(level: 1): set block(above: 2.2em)
#show heading.where(level: 2): set text(size: 11pt)
#show heading.where(level: 3): set text(size: 9pt)
#show raw: set text(font: mono)

#let small(body) = text(font: sans, size: 7.5pt, fill: grey, body)
// An empty box is a place where the line may break.
#let pieces(node) = if node.pieces.len() == 1 { node.pieces.first() } else { node.pieces.map(text).join(box()) }

#let tint(level) = white.mix((if level < 0 { roles.finding } else { roles.wrong }, 170% * calc.abs(level)), space: rgb)

#let draw(nodes) = for (place, node) in nodes.enumerate() {
  let kind = node.kind
  if kind == "text" or kind == "quoted" { pieces(node); continue }
  let caption() = if node.title.len() > 0 {
    block(above: 0.7em, small[*Figure #node.number.* #draw(node.title)])
  }

  if kind == "code" { text(font: mono, size: 0.86em, pieces(node)) }
  else if kind == "shape" { box(text(font: mono, size: 0.86em, node.text)) }
  else if kind == "together" { box(draw(node.children)) }
  else if kind == "token" {
    let part(piece) = box(fill: wash, stroke: hairline, outset: (y: 2pt), inset: (x: 1pt), text(font: mono, size: 0.86em, piece))
    node.pieces.map(part).join()
  }
  else if kind == "paragraph" or kind == "caption" {
    let introduces = place + 1 < nodes.len() and nodes.at(place + 1).kind in ("table", "listing")
    if introduces { block(sticky: true, par(draw(node.children))) } else { par(draw(node.children)) }
  }
  else if kind == "strong" { strong(draw(node.children)) }
  else if kind == "em" or kind == "term" { emph(draw(node.children)) }
  else if kind == "link" {
    let body = draw(node.children)
    if node.address in report.anchors { link(label(node.address.slice(1)), body) }
    else if node.address.starts-with("#") { body }
    else { link(node.address, text(fill: roles.finding, body)) }
  }
  else if kind == "math" { math.equation(block: node.block, numbering: if "number" in node { _ => [(#node.number)] }, eval(node.text, mode: "math").body) }
  else if kind == "heading" [#heading(level: node.level, numbering: if node.level < 3 and not report.is_article { "1.1" }, draw(node.children))#label(node.id)]
  else if kind == "list" {
    let items = node.children.map(item => [#draw(item.children)])
    if node.numbers == () { list(..items) } else { enum(numbering: node.at("numbering", default: "1") + ".", ..node.numbers.zip(items).map(pair => enum.item(..pair))) }
  }
  else if kind == "shade" { highlight(fill: tint(node.level), top-edge: 0.9em, bottom-edge: -0.3em, pieces(node)) + h(0.5pt) }
  else if kind == "shaded" {
    let (low, high) = node.scale
    let cells = range(21).map(step => box(width: 3pt, height: 6pt, fill: tint(low.level + step / 20 * (high.level - low.level))))
    block(sticky: true, par(text(font: mono, size: 8pt, draw(node.children))))
    block(above: 0.8em, small[#low.value #box(stroke: hairline, cells.join()) #high.value #draw(node.title)])
  }
  else if kind == "listing" {
    show raw: set text(size: 7.5pt)
    let short = node.text.split("\n").len() < 25
    let (look, lang) = if "output" in node { ((stroke: hairline, above: 0pt), none) } else { ((fill: wash), node.at("language", default: "python")) }
    block(width: 100%, inset: 6pt, breakable: not short, ..look, raw(node.text.trim(), lang: lang, block: true))
  }
  else if kind == "table" {
    let cells(row, style: body => body) = row.children.map(cell => {
      let (down, across) = cell.at("span", default: (1, 1))
      table.cell(rowspan: down, colspan: across, style([#draw(cell.children)]))
    })
    let above = node.at("head", default: 1)
    let (head, rows) = (node.children.slice(0, above).map(cells.with(style: strong)), node.children.slice(above).map(cells))
    if node.title.len() > 0 { block(sticky: true, below: 0.5em, small(draw(node.title))) }
    set text(font: sans, size: if node.align.len() > 6 or rows.len() > 24 { 6.8pt } else { 7.5pt })
    block(breakable: rows.len() > 12, table(
      columns: node.align.len(),
      align: node.align.map(side => (left: left, right: right, center: center).at(side)),
      inset: (x: 4pt, y: if rows.len() > 24 { 2.6pt } else { 3.6pt }),
      stroke: (_, y) => (bottom: if y == above - 1 { 0.6pt + grey } else { hairline }),
      table.header(..head.flatten()),
      ..rows.flatten(),
    ))
  }
  else if kind == "image" { image(bytes(node.svg), format: "svg", alt: node.alt) }
  else if kind == "figure" {
    // A plot's text is then as large as a table's. Its caption stands beside it, where there is room.
    let plotted = node.children.map(part => part.kind) == ("image",)
    let width = if plotted { 0.83pt * float(node.children.first().svg.match(regex("width=\"([\d.]+)pt\"")).captures.first()) }
    let body = if plotted and width < 11cm {
      grid(columns: (width, 1fr), gutter: 14pt, align: horizon, draw(node.children), caption())
    } else { draw(node.children) + caption() }
    block(breakable: false, above: 1.1em, below: 1.1em, body)
  }
  else if kind == "panels" {
    // Models whose panels are alike share one.
    let present = node.children.filter(panel => panel.absent == none)
    let shown = present.dedup(key: panel => panel.children).map(panel => {
      let alike = present.filter(other => other.children == panel.children)
      panel + (pieces: alike.map(other => other.pieces).join((", ",)))
    })
    let name(panel) = block(sticky: true, below: 0.6em, text(font: sans, size: 8pt, weight: "bold", pieces(panel)))
    if node.grid {
      let cells = shown.map(panel => block(breakable: false, name(panel) + draw(panel.children)))
      let columns = if cells.len() == 1 { (55%,) } else { (1fr, 1fr) }
      // With an odd number of models, the caption takes the free place.
      let odd = cells.len() > 1 and calc.odd(cells.len())
      if odd { cells.push(align(horizon, caption())) }
      block(above: 1.3em, sticky: not odd, breakable: cells.len() > 4, grid(columns: columns, gutter: 10pt, ..cells))
      if not odd { caption() }
    } else {
      for panel in shown { if node.named { name(panel) } + draw(panel.children) }
    }
  }
  else if kind == "note" and node.role == "flow" {
    set text(font: sans, size: 8pt)
    let stage(item) = {
      let (links, words) = (true, false).map(wanted => item.children.filter(part => (part.kind == "list") == wanted))
      let beside = links.map(part => part.children.map(entry => draw(entry.children)).join(linebreak())).join()
      (block(width: 100%, fill: wash, stroke: hairline, radius: 3pt, inset: 6pt, draw(words)), [#beside])
    }
    let stages = node.children.map(part => part.children.map(stage)).join().intersperse((align(center)[↓], []))
    block(breakable: false, grid(columns: (1fr, 1fr), column-gutter: 12pt, row-gutter: 3pt, align: horizon, ..stages.flatten()))
  }
  else if kind == "note" {
    let colour = roles.at(node.role, default: luma(160))
    block(width: 100%, breakable: node.role == "finding", stroke: (left: 1.5pt + colour), inset: (left: 8pt, y: 2pt), {
      if node.title.len() > 0 { block(sticky: true, below: 0.6em, small(strong(draw(node.title)))) }
      draw(node.children)
    })
  }
  else if kind == "details" {
    block(sticky: true, below: 0.6em, strong(draw(node.title)))
    draw(node.children)
  }
  else if kind == "tally" {
    let tile((verdict, count)) = block(width: 100%, fill: wash, inset: 8pt, text(font: sans)[#text(15pt)[*#count*] #node.labels.at(verdict)])
    grid(columns: (1fr, 1fr, 1fr), gutter: 8pt, ..node.counts.pairs().map(tile))
  }
  else if kind == "glossary" {
    set text(size: 8.5pt)
    set par(leading: 0.45em)
    terms(..node.terms.map(((term, meaning)) => terms.item(term, meaning)))
  }
  else if kind == "footnote" { footnote(node.children.map(part => draw(if part.kind == "paragraph" { part.children } else { (part,) })).join(parbreak())) }
  else if kind == "element" {
    let styles = (
      sup: super, sub: sub, s: strike, u: underline, mark: highlight, caps: smallcaps, br: _ => linebreak(), div: block,
      hr: _ => line(length: 100%, stroke: hairline), dt: body => block(sticky: true, below: 0.6em, strong(body)), dd: pad.with(left: 1.2em),
      img: _ => box(width: node.share * 100%, image(bytes(node.svg), format: "svg", alt: node.alt, width: 100%)),
    )
    if "id" in node [#metadata(none)#label(node.id)]
    styles.at(node.at("look", default: node.tag), default: body => body)([#draw(node.children)])
  }
  else if kind == "evidence" {
    if "id" in node [#metadata(none)#label(node.id)]
    let named = (("Code", node.sources.map(file => "steps/" + file)), ("Data", node.at("files", default: ())))
    let lines = named.filter(((_, files)) => files != ()).map(((name, files)) => [#name: #files.join(", ")])
    if lines != () { block(small(lines.join([ · ]))) }
  }
  else { draw(node.children) }
}

#let credits = for line in report.credits {
  line.map(((words, address)) => if address == none { words } else { link(address, words) }).join([ · ])
  linebreak()
}

#if report.is_article {
  set page(numbering: "1")
  show heading.where(level: 1): set text(size: 12pt)
  show heading.where(level: 1): set block(above: 1.6em)
  show heading.where(level: 2): set text(size: 10pt)
  par(text(font: sans, size: 19pt, weight: "bold", report.title))
  if report.author != "" { par(text(size: 12pt, report.author)) }
  if report.credits != () { par(small(credits)) }
  draw(report.nodes)
} else [
  #v(28%)
  #text(font: sans, size: 24pt, weight: "bold", report.title)

  #text(size: 14pt, report.author)

  #credits
  #v(1fr)
  #small[Made with innerproduct. The results are also in numbers.json, at full precision.]
  #pagebreak()

  #set page(numbering: "1")
  #{
    show outline.entry.where(level: 1): set text(weight: "bold")
    set text(size: 10pt)
    heading(outlined: false)[Contents]
    set par(leading: 0.7em)
    columns(2, outline(title: none, depth: 2))
  }
  #pagebreak()

  #draw(report.nodes)
]
