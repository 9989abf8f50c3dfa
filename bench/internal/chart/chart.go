// Package chart draws results as SVG.
package chart

import (
	"bytes"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const width = 720

// palette is Okabe and Ito's, which readers with colour blindness can tell apart.
var palette = []color.Color{
	color.RGBA{0, 114, 178, 255}, color.RGBA{86, 180, 233, 255}, color.RGBA{213, 94, 0, 255},
	color.RGBA{0, 158, 115, 255}, color.RGBA{204, 121, 167, 255}, color.RGBA{230, 159, 0, 255},
}

var shapes = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.SquareGlyph{}}

func glyph(series int) draw.GlyphStyle {
	return draw.GlyphStyle{Color: palette[series%len(palette)], Shape: shapes[series%len(shapes)], Radius: 3.5}
}

func newPlot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text = title
	for _, f := range []*font.Font{
		&p.Title.TextStyle.Font, &p.Legend.TextStyle.Font,
		&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font,
	} {
		f.Variant, f.Size = "Sans", 12
	}
	p.Title.TextStyle.Font.Size = 14
	p.Y.Tick.Length, p.Y.Tick.Color = 26, color.White // room for labels that a viewer draws in a wider font
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 228}, color.Gray{Y: 228}
	p.Add(grid)
	return p
}

// logAxis makes a logarithmic axis of one that holds its data, with round values as ticks.
func logAxis(axis *plot.Axis, label func(float64) string) {
	axis.Scale, axis.Min, axis.Max = plot.LogScale{}, axis.Min/1.1, axis.Max*1.1
	steps := []float64{1, 2, 5}
	if axis.Max/axis.Min < 20 {
		steps = []float64{1, 1.25, 1.5, 2, 3, 4, 5, 6, 8}
	}
	var ticks plot.ConstantTicks
	for decade := math.Pow10(int(math.Floor(math.Log10(axis.Min)))); decade < axis.Max; decade *= 10 {
		for _, step := range steps {
			if v := decade * step; v >= axis.Min && v <= axis.Max {
				ticks = append(ticks, plot.Tick{Value: v, Label: label(v)})
			}
		}
	}
	axis.Tick.Marker = ticks
}

// render puts the legend beside the plot, where it hides no data.
func render(p *plot.Plot, height vg.Length) ([]byte, error) {
	const margin, legendWidth = 10, 120
	svg := vgsvg.New(width, height)
	canvas := draw.New(svg)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	legend := p.Legend
	legend.Top, legend.Left, legend.Padding, p.Legend = true, true, 4, plot.NewLegend()
	canvas.FillText(p.Title.TextStyle, vg.Point{X: width / 2, Y: height - margin}, p.Title.Text)
	p.Title.Text = "" // It would narrow the plot by its own width.
	p.Draw(draw.Crop(canvas, margin, -legendWidth-margin, margin, -4*margin))
	legend.Draw(draw.Crop(canvas, width-legendWidth, 0, 0, -4*margin))
	var out bytes.Buffer
	_, err := svg.WriteTo(&out)
	// The text was laid out for a font that few viewers have; these two have the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif")), err
}
