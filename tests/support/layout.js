// What is wrong with a page's layout: text that leaves the screen or its box, things on top of each other, an amount
// that is broken across lines, and a date field too narrow for its date.
() => {
  const problems = new Set();
  const pieces = [];
  const name = (node) => (node.data ?? (node.name || node.textContent)).trim().slice(0, 40);
  const styles = new Map();
  const style = (element) => styles.get(element) ?? styles.set(element, getComputedStyle(element)).get(element);
  const nearest = (element, test) => (!element || test(style(element)) ? element : nearest(element.parentElement, test));
  const isShown = (element) =>
    element.checkVisibility({ visibilityProperty: true }) && !element.closest(".unseen, .skip, option") && !nearest(element, (each) => each.clipPath !== "none");
  const rectsOf = (node, start = 0, end = node.length) => {
    const range = document.createRange();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((rect) => rect.width > 1);
  };

  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) problems.add("the page scrolls sideways");

  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const element = node.parentElement;
    if (!node.data.trim() || element.matches("textarea") || !isShown(element)) continue;
    // A space at the end of a line may hang outside its box.
    const words = [...node.data.matchAll(/\S+/g)].flatMap((word) => rectsOf(node, word.index, word.index + word[0].length));
    pieces.push(...words.map((rect) => ({ node, element, rect })));
    for (const amount of node.data.matchAll(/[$€£]\d[\d,.]*\d|\b\d{1,3}(,\d{3})*\.\d\d\b(?!\.\d)/g)) {
      const lines = new Set(rectsOf(node, amount.index, amount.index + amount[0].length).map((rect) => Math.round(rect.top)));
      if (lines.size > 1 && !element.closest("pre, code")) problems.add(`${amount[0]} is broken in two`);
    }
  }
  for (const element of [...document.querySelectorAll("input, select, textarea")].filter(isShown)) {
    pieces.push({ node: element, element, rect: element.getBoundingClientRect() });
    if (element.type !== "date") continue;
    const given = element.offsetWidth;
    element.style.width = "max-content";
    if (element.offsetWidth > given + 1) problems.add(`${element.name} is too narrow for a date`);
    element.style.width = "";
  }

  for (const piece of pieces) {
    const { element, node, rect } = piece;
    // What floats over the page, or scrolls in a box of its own, is compared only with what is there with it.
    const scroller = nearest(element.parentElement, (each) => each.overflowX === "auto");
    piece.layer = scroller ?? nearest(element, (each) => ["sticky", "fixed"].includes(each.position));
    if (scroller) continue;
    const box = nearest(node === element ? element.parentElement : element, (each) => each.borderRightWidth !== "0px");
    const { left, right } = box?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
    if (rect.left < Math.max(left, 0) - 1 || rect.right > Math.min(right, innerWidth) + 1) problems.add(`“${name(node)}” overflows`);
  }

  pieces.sort((one, other) => one.rect.top - other.rect.top);
  pieces.forEach((one, index) => {
    for (let next = index + 1; next < pieces.length && pieces[next].rect.top < one.rect.bottom; next++) {
      const other = pieces[next];
      const across = Math.min(one.rect.right, other.rect.right) - Math.max(one.rect.left, other.rect.left);
      const down = Math.min(one.rect.bottom, other.rect.bottom) - other.rect.top;
      if (across > 1 && down > 4 && one.node !== other.node && one.layer === other.layer) {
        problems.add(`“${name(one.node)}” overlaps “${name(other.node)}”`);
      }
    }
  });
  return [...problems];
};
