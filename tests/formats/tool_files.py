"""Small files as GeNIe, Hugin and Weka lay them out. All their numbers are made up."""

GENIE = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!-- Saved on a café's computer -->
<smile version="1.0" id="Garden" numsamples="10000">
	<nodes>
		<decision id="Water"><state id="daily" /><state id="never" /></decision>
		<cpt id="Heat">
			<state /><state /><state />
			<intervals>-inf 10 25 inf</intervals>
			<probabilities>0.20 0.50 <!-- 7 --> 0.30</probabilities>
		</cpt>
		<cpt id="Pests">
			<state id="yes" /><state id="no" />
			<parents>Water</parents>
			<probabilities>0.3 0.7 0.1 0.9</probabilities>
			<property id="source">a guess</property>
		</cpt>
		<noisymax id="Wilt">
			<state id="severe" /><state id="mild" /><state id="none" />
			<parents>Heat Pests</parents>
			<strengths>2 0 1 0 1</strengths>
			<parameters>0.5 0.3 0.2 0.1 0.2 0.7 0 0 1 0.25 0.25 0.5 0 0 1 0.01 0.04 0.95</parameters>
		</noisymax>
		<deterministic id="Worry">
			<state id="yes" /><state id="no" />
			<parents>Wilt</parents>
			<resultingstates>yes yes no</resultingstates>
		</deterministic>
		<utility id="Harvest"><parents>Wilt</parents><utilities>0 5 9</utilities></utility>
		<mau id="Total"><parents>Harvest</parents><weights>1</weights></mau>
	</nodes>
	<extensions>
		<genie version="1.0" app="GeNIe 4.0" name="Garden">
			<node id="Heat"><name>Heat in °C</name><position>10 20 95 60</position><comment>At noon</comment></node>
			<submodel id="Plant">
				<node id="Wilt"><name>Wilting &amp; spots</name><position>0 0 80 40</position></node>
			</submodel>
		</genie>
	</extensions>
</smile>
"""

GENIE_DYNAMIC = """<smile version="1.0" id="Weather">
<nodes>
<cpt id="Coast"><state id="yes" /><state id="no" /><probabilities>0.5 0.5</probabilities></cpt>
<cpt id="Fog" dynamic="plate"><state id="yes" /><state id="no" /><parents>Coast</parents>
<probabilities>0.6 0.4 0.1 0.9</probabilities></cpt>
<cpt id="Late" dynamic="plate"><state id="yes" /><state id="no" /><parents>Fog</parents>
<probabilities>0.8 0.2 0.3 0.7</probabilities></cpt>
</nodes>
<dynamic numslices="4">
<cpt id="Fog" order="1"><parents>Fog</parents><probabilities>0.9 0.1 0.2 0.8 0.4 0.6 0.05 0.95</probabilities></cpt>
</dynamic>
</smile>
"""

HUGIN = """% 3 nodes, then 2 more
net { node_size = (80 40); }
node Wait { label = "Time on\\nthe \\"list\\""; position = (10 20); states = ("1-2 years" "> 2 years"); }
discrete node Age { subtype = interval; states = ("" ""); state_values = (0 65 infinity); HR_Desc = "In years"; }
node Urgent { subtype = boolean; states = ("" ""); }
potential (Wait) { data = ( 0.50 0.50 ); experience = 8; }
potential (Age | Wait)
{
    data = (( 0.25 0.75 )	%  Wait=1-2 years
            ( 3 1 ));	%  Wait=> 2 years
    experience = ( 4	% 1-2 years
                   4 );
}
potential (Urgent | Age) { model_nodes = (); model_data = ( Age >= 65 ); data = (( 1 0 ) ( 0 1 )); }
"""

HUGIN_MIXED = """class Kiln
{
    inputs = ();
    decision Fuel { states = ("gas" "wood"); }
    node Clay { states = ("red" "white"); }
    continuous node Heat { }
    continuous node Loss { }
    utility Cost { }
    potential (Fuel | Clay) { data = (( 1 1 ) ( 1 1 )); }
    potential (Clay) { data = ( 0.4 0.6 ); }
    potential (Heat | Fuel) { data = ( normal ( 9, 2E-01 ) % normal ( 1, 1 )
                                       normal ( 7, 0.5 ) ); }
    potential (Loss | Heat Clay) { data = ( normal ( -1 + Heat, 0.1 ) normal ( 3 - 0.5 * Heat, 0.3 ) ); }
    potential (Cost | Fuel) { data = ( -10 -4 ); }
} % class Kiln
"""

WEKA = r"""<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>sizes</NAME>
<VARIABLE TYPE="nature"><NAME>size</NAME>
<OUTCOME>&apos;\&apos;(-inf-5.5]\&apos;&apos;</OUTCOME><OUTCOME>&apos;\&apos;(5.5-inf)\&apos;&apos;</OUTCOME>
<PROPERTY>position = (7,96)</PROPERTY></VARIABLE>
<DEFINITION><FOR>size</FOR><TABLE>
0.25 0.75
</TABLE></DEFINITION>
</NETWORK></BIF>
"""

JAVABAYES = """// 2 variables
network "Pets" { }
variable "Out" { type discrete[2] { "yes" "no" }; property "position = (3, 4)" ; }
variable "Bark" { type discrete[2] { "loud" "not at all" }; }
probability ( "Out" ) { table 0.3 /* 1 */ 0.7 ; }
probability ( "Bark" "Out" ) { table 0.9 0.2 0.1 0.8 ; }
"""

BIF = """// comment
network "Two words" { property "a; b"; }
variable "A" { type discrete[2] { "x" "y" }; property position = (1, 2); }
variable B { type discrete [ 3 ] { [0-5), (5-9], very high }; /* comment */ }
variable C { type discrete[2] {u v}; }
probability ( "B" "A" ) { table 0.1 0.2 0.3 0.3 0.6 0.5 ; }
probability ( C | B ) { ([0-5)) 1, 0; (very high) 0.4, 0.6; %s }
"""

FILES = {
    "garden.xdsl": GENIE,
    "weather.xdsl": GENIE_DYNAMIC,
    "wait.net": HUGIN,
    "kiln.oobn": HUGIN_MIXED,
    "sizes.xml": WEKA,
    "pets.bif": JAVABAYES,
}


def saved(name, line_end="\n"):
    """The file's bytes, in the encoding that it declares."""
    return FILES[name].replace("\n", line_end).encode("latin-1")


def parameters(model):
    """Each variable's parameters, as a list."""
    return {name: model.family(name).parameters().tolist() for name in model.variables}
