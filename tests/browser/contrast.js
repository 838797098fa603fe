// The body of a function that returns each text on the page whose contrast is below WCAG's 4.5, and the luminance of
// the page's background.

const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** Of these colours painted over each other. */
function luminance(colours) {
  for (const colour of colours) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function backgrounds(element) {
  return element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];
}

function contrast(element) {
  const { color, fill } = getComputedStyle(element);
  const behind = backgrounds(element);
  const pair = [luminance(behind), luminance([...behind, element instanceof SVGElement ? fill : color])];
  return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
}

const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
const texts = [...document.querySelectorAll("body *:not(title)")].filter((it) => hasText(it) && it.checkVisibility());
const faint = texts.filter((element) => contrast(element) < 4.5).map((element) => element.textContent);
return { count: texts.length, faint, background: luminance(backgrounds(document.body)) };
